"""Runs the benchmarks, checks every result, and writes the tables and charts.

python benchmarks/run.py                    everything that this machine can run
python benchmarks/run.py reduce.calls cpu   some modules or suites
"""

import argparse
import importlib
import json
import sys
import traceback
from pathlib import Path

import harness
import report

from cuda.parallel._targets.cuda import devices

HERE = Path(__file__).parent


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="the folder for tables and charts")
    options = parser.parse_args()
    everything = [path.stem.removeprefix("bench_") for path in sorted(HERE.glob("bench_*.py"))]
    options.out.mkdir(parents=True, exist_ok=True)
    failures = 0
    for name in options.names or (everything if devices.has_gpu() else ["cpu"]):
        module, _, only = name.partition(".")
        for suite in importlib.import_module(f"bench_{module}").SUITES:
            if only in ("", suite.__name__):
                try:
                    suite()
                except Exception:  # the other suites' figures are still worth having
                    traceback.print_exc()
                    failures += 1
                (options.out / "results.json").write_text(json.dumps(harness.rows))
    print(report.write(harness.rows, options.out))
    sys.exit(failures)


if __name__ == "__main__":
    main()

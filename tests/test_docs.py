"""The examples, the docstrings' examples and the manual's code all run."""

import doctest
import re
import runpy
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import cuda.parallel as par

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", par.__all__)
def test_public_names_have_an_example(name):
    test = doctest.DocTestParser().get_doctest(getattr(par, name).__doc__, {"np": np, "par": par}, name, None, 0)
    result = doctest.DocTestRunner().run(test)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(on, path):
    """Each example checks its own results."""
    try:
        example = runpy.run_path(str(path))
    except ModuleNotFoundError as error:
        pytest.skip(f"needs {error.name}")
    example["main"](getattr(on, "cupy", np))


PAGES = [path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in path.read_text()]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_manual(on, path, monkeypatch):
    """A page's blocks run in order, and assert what they show. On the CPU, NumPy stands in for CuPy."""
    monkeypatch.setitem(sys.modules, "manual", module := types.ModuleType("manual"))
    scope = vars(module)
    scope |= {"np": np, "par": par, "cp": getattr(on, "cupy", np)}
    for block in re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL):
        if on.name == "gpu" or "# GPU only" not in block:
            try:
                exec(block.replace("import cupy as cp", "", on.name == "cpu"), scope)
            except ModuleNotFoundError as error:
                pytest.skip(f"needs {error.name}")

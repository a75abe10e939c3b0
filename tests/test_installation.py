"""Installations that lack a part or mix releases, the Makefile's choice of toolkit, and the package's licences."""

import ctypes
import importlib.metadata
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cuda.parallel import _bindings, _targets
from cuda.parallel._core.errors import mismatched_compilers
from cuda.parallel._targets.cuda import devices, programs
from cuda.parallel._targets.cuda.device_array import strided_view_class

ROOT = Path(__file__).parents[1]
PRECOMPILE = """
from cuda.parallel._runtime import plan as plans
from cuda.parallel._targets.cuda import programs
del plans._SAMPLE_LAYOUTS[1:]  # for speed
def precompile():
    return par.reduce_into(np.ones(1), np.ones(1), lambda a, b: a + b, None).precompile("sm_90")["sm_90"]
"""


@pytest.mark.parametrize(
    ("nvrtc", "nvvm", "linker", "command"),
    [
        ((13, 0), (13, 0), (13, 0), None),
        ((13, 0), (12, 9), (13, 5), None),
        ((13, 0), (13, 5), (13, 0), 'pip install "nvidia-nvvm==13.0.*"'),
        ((12, 4), (12, 9), (12, 4), 'pip install "nvidia-cuda-nvcc-cu12==12.4.*"'),
        ((13, 5), (13, 5), (13, 2), 'pip install "nvidia-cuda-nvrtc==13.2.*" "nvidia-nvvm==13.2.*"'),
        ((12, 9), (13, 0), (13, 0), 'pip install "nvidia-cuda-nvrtc==13.0.*"'),
        ((12, 4), (13, 5), (12, 4), 'pip uninstall -y nvidia-nvvm && pip install "nvidia-cuda-nvcc-cu12==12.4.*"'),
    ],
)
def test_cure_for_mixed_releases(nvrtc, nvvm, linker, command):
    error = mismatched_compilers({"NVRTC": nvrtc, "NVVM": nvvm, "nvJitLink": linker})
    assert (error and str(error).partition(" Run: ")[2]) == command


def test_call_and_report_name_a_newer_nvvm(python):
    major, minor = programs.compiler_releases()["nvJitLink"]
    source = f"""
from cuda.parallel import __main__
from cuda.parallel._targets.cuda import compiler as gpu
gpu.nvvm.compile_ir = lambda *modules, **options: b"code that nvJitLink cannot read"
programs._nvvm_release = lambda: ({major}, 99)
__main__.report()
precompile()
"""
    done = python(PRECOMPILE + source, check=False)
    for text in (done.stdout, done.stderr.splitlines()[-1]):
        assert f"nvJitLink {major}.{minor} cannot link the code of NVVM {major}.99. Run: pip install" in text


def test_releases_are_compared_only_after_a_failure(python):
    python(PRECOMPILE + "del programs.compiler_releases\nassert precompile()")
    python(PRECOMPILE + "assert precompile() and 'libnvvm' not in open('/proc/self/maps').read()")


def test_call_without_an_array_needs_no_gpu_extra(python):
    python("""
        from cuda.parallel._targets.cuda import devices
        sys.modules["numba_cuda"] = sys.modules["cuda.pathfinder"] = None
        devices.has_gpu = lambda: True
        total = par.reduce(par.CountingIterator(1), np.add, num_items=4)
        assert total == 10 and isinstance(total, np.ndarray | np.generic)
    """)


def test_call_without_an_array_takes_the_gpu_with_the_extra(monkeypatch):
    monkeypatch.setattr(devices, "has_gpu", lambda: True)
    monkeypatch.setattr(devices, "query_int", {"cccl_current_device": 3}.get)
    assert _targets.default_device() == 3


def test_first_build_at_exit(python):
    source = """
import atexit, threading
def refuse(thread):
    raise RuntimeError("can't create new thread at interpreter shutdown")
atexit.register(lambda: __import__("concurrent.futures.thread") and print(precompile()[1:4]))  # as SciPy does
atexit.register(setattr, threading.Thread, "start", refuse)  # as Python 3.12 does
"""
    done = python(PRECOMPILE + source)
    assert done.stdout == "b'ELF'\n", done.stderr


def test_fork_waits_for_nvrtc(python):
    source = """
import os, signal, threading, time
started, finished, warp_ir = threading.Event(), [], programs._warp_ir
def slowly(words):
    started.set()
    time.sleep(0.5)
    finished.append(warp_ir(words))
    return finished[-1]
programs._warp_ir = slowly
programs.start_warp_ir()
started.wait()
if os.fork() == 0:
    signal.alarm(200)
    os._exit(not (finished and precompile()))
assert os.wait()[1] == 0
other = threading.Thread(target=lambda: print(precompile()[1:4]), daemon=True)  # the lock is free again
other.start()
other.join(60)
"""
    assert python(PRECOMPILE + source).stdout == "b'ELF'\n"


def test_cuda_core_honours_byte_offset():
    items = np.arange(8)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    class Offset:
        def __dlpack_device__(self):
            return items.__dlpack_device__()

        def __dlpack__(self, **_):
            capsule = items[:6].__dlpack__()
            ctypes.c_uint64.from_address(get_pointer(capsule, b"dltensor") + 40).value = 16  # DLTensor.byte_offset
            return capsule

    assert strided_view_class().from_dlpack(Offset(), stream_ptr=-1).ptr == items[2:].ctypes.data


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("banner", "wanted"),
    [
        ("| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15    CUDA Version: 12.4 |", ["cu12", "cupy-cuda12x"]),
        ("| NVIDIA-SMI 580.65.06    Driver Version: 580.65.06    CUDA Version: 13.0 |", ["cu13", "cupy-cuda13x"]),
        ("| NVIDIA-SMI 610.43.02    KMD Version: 610.43.02    CUDA UMD Version: 13.3 |", ["cu13", "cupy-cuda13x"]),
        ("No devices were found", ["cu13"]),
    ],
)
def test_makefile_reads_the_driver(banner, wanted, tmp_path):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{banner}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}  # without the settings of a make that runs the tests
    commands = subprocess.check_output(["make", "-nB", "install"], cwd=ROOT, env=environment, text=True)
    assert re.findall(r"cupy-cuda\d+x|cu\d+", commands) == wanted


def test_licences_cover_the_bundled_headers():
    headers = Path(_bindings.installed("_include/cccl"))
    assert (ROOT / "licenses/CCCL.txt").read_bytes() == (headers / "LICENSE").read_bytes()
    named = {
        name.strip().replace("BSD-3-Clause", "BSD-3")
        for path in headers.rglob("*")
        if path.is_file()
        for name in re.findall(r"SPDX-License-Identifier: ([\w. -]+)", path.read_text(errors="replace"))
    }
    metadata = importlib.metadata.metadata("cuda-parallel")
    assert named and named <= set(metadata["License-Expression"].replace("BSD-3-Clause", "BSD-3").split(" AND "))
    assert {"LICENSE", "licenses/CCCL.txt", "licenses/SunPro.txt"} <= set(metadata.get_all("License-File"))

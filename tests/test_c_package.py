"""The C library installs with CMake, and a C program finds it, builds and runs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cuda.parallel import _bindings
from cuda.parallel._targets.cuda import programs

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")


def run(*command, status=0, **environment):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | environment)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it is installed, as a package is."""
    place = tmp_path_factory.mktemp("library")
    run("cmake", "-S", ROOT / "c_parallel", "-B", place / "build", "-DCMAKE_BUILD_TYPE=Debug")
    run("cmake", "--build", place / "build", "--parallel", "2")
    run("cmake", "--install", place / "build", "--prefix", place / "staged")
    shutil.rmtree(place / "build")
    return (place / "staged").rename(place / "prefix")


def configure(prefix, build, *options, **keywords):
    return run("cmake", "-S", ROOT / "examples/c", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", *options, **keywords)


@pytest.fixture(scope="module")
def program(prefix):
    build, cub = prefix.parent / "example", _bindings.installed("_include/cccl")
    configure(prefix, build, f"-DCCCL_INCLUDE_DIR={cub}", "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror")
    run("cmake", "--build", build)
    return build / "reduce"


def test_kernel_builds_from_the_installed_headers(program):
    assert "built for sm_80" in run(program, *programs.load_compilers(), status=77, CUDA_VISIBLE_DEVICES="").stdout


def test_cub_comes_from_the_toolkit_or_is_asked_for(prefix, tmp_path):
    (tmp_path / "toolkit/include").mkdir(parents=True)
    (tmp_path / "toolkit/include/cccl").symlink_to(_bindings.installed("_include/cccl"))
    configure(prefix, tmp_path / "found", CUDA_PATH=str(tmp_path / "toolkit"))
    assert f"{tmp_path}/toolkit/include/cccl" in (tmp_path / "found/CMakeCache.txt").read_text()
    failed = configure(prefix, tmp_path / "missing", f"-DCCCL_INCLUDE_DIR={tmp_path}", status=1)
    assert "CUB was not found" in failed.stderr


def test_reduces(gpu, program):
    printed = run(program, *programs.load_compilers(), *_bindings.get_paths()).stdout
    assert int(printed) == 42 + sum(i * i for i in range(1_000_000))

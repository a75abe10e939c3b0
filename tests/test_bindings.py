import ctypes
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

from cuda.parallel import _bindings
from cuda.parallel._core import modes
from cuda.parallel._targets import prepared

INCLUDE = Path(__file__).parents[1] / "c_parallel" / "include"
FLAGS = "-I", INCLUDE, "-I", INCLUDE.parents[1] / "_include"
STRUCTS = {
    "cccl_bytes": _bindings.Bytes,
    "cccl_leaf": _bindings.Leaf,
    "cccl_port": _bindings.Port,
    "cccl_build": _bindings.Build,
    "cccl_call": _bindings.CallHeader,
    "cccl_stage": _bindings.Stage,
    "cccl_watch": _bindings.Watch,
}


def test_structs_have_the_layout_of_the_header(tmp_path):
    lines = ["#include <cccl/c/parallel.h>"]
    for name, mirror in STRUCTS.items():
        lines.append(f'_Static_assert(sizeof({name}) == {ctypes.sizeof(mirror)}, "{name}");')
        for field, _ in mirror._fields_:
            place = getattr(mirror, field)
            same = f"offsetof({name}, {field}) == {place.offset} && sizeof((({name}*)0)->{field}) == {place.size}"
            lines.append(f'_Static_assert({same}, "{name}.{field}");')
    lines += [f'_Static_assert(CCCL_{name} == {bit}, "{name}");' for name, bit in vars(modes).items() if name.isupper()]
    (tmp_path / "layout.c").write_text("\n".join(lines))
    done = subprocess.run(["cc", "-fsyntax-only", *FLAGS, tmp_path / "layout.c"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert prepared.HEADER.size == _bindings.CallHeader.stream.offset
    assert prepared.HEADER.size + struct.calcsize("4Q") == ctypes.sizeof(_bindings.CallHeader)


def test_every_function_is_typed():
    header = subprocess.run(
        ["cc", "-E", "-P", *FLAGS, INCLUDE / "cccl/c/parallel.h"], capture_output=True, text=True
    ).stdout
    declared = dict(re.findall(r"(cccl_\w+)\(([^)]*)\);", header))
    assert declared.keys() == _bindings.SIGNATURES.keys()
    library = _bindings.get_bindings()
    assert library is _bindings.get_bindings()
    for name, parameters in declared.items():
        assert len(getattr(library, name).argtypes) == (0 if parameters == "void" else parameters.count(",") + 1)


def test_failures_are_statuses_with_messages(capfd):
    library = _bindings.get_bindings()
    with pytest.raises(ValueError, match="not built for this algorithm"):
        _bindings.check(library.cccl_device_reduce(bytes(_bindings.CallHeader())))
    with pytest.raises(ValueError, match="at least one word"):
        _bindings.check(library.cccl_device_reduce_build(ctypes.c_void_p(), _bindings.Build()))
    assert library.cccl_device_reduce_cleanup(None) == 0
    assert capfd.readouterr() == ("", "")


def test_the_library_does_not_answer_for_another_of_its_name():
    _bindings.get_bindings()
    with pytest.raises(OSError):
        ctypes.CDLL("libcccl.c.parallel.so", os.RTLD_NOLOAD)

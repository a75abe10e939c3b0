"""Awkward arrays, read as the NumPy or CuPy arrays inside them. It is loaded when a call first meets one."""

from functools import cache
from typing import Any

import awkward as ak

from .._core import types
from .._ir import Description, Group, refused
from .._ir.library import Library
from .libraries import reader_for
from .values import Values, owned


def _publish(result: Any) -> Any:
    """Awkward has no arrays without axes, so the result of a whole reduction stays as it is."""
    return ak.Array(ak.contents.NumpyArray(result)) if result.ndim else result


@cache
def _library(of_buffers: Library) -> Library:
    library = object.__new__(type(of_buffers))
    vars(library).update(name="Awkward", has_records=False, has_shortcuts=False, publish=_publish)
    return library


def _fault(layout: Any) -> str | None:
    while layout.is_regular:
        layout = layout.content
    if layout.is_option:
        return "has an option type, whose missing values would be ignored: use ak.drop_none or ak.fill_none"
    if layout.is_list:
        return "is a jagged array: pass its content, ak.flatten(x), and offsets=ak.to_packed(x).layout.offsets.data"
    if layout.is_indexed:
        return "is an indexed Awkward array, which cannot be read in place: pass ak.to_packed(x)"
    if layout.is_union:
        return "has a union type: expected items of one type"
    return None


def read(x: Any, values: Values) -> Description:
    if (backend := ak.backend(x)) not in ("cpu", "cuda"):
        return refused, f"has Awkward's {backend} backend: expected cpu or cuda"
    if fault := _fault(x.layout):
        return refused, fault
    if x.fields:
        names = () if x.is_tuple else tuple(x.fields)
        try:
            types.plain_class(names)
        except ValueError as error:
            return refused, f"has a field that an operator could not name ({error}): pass ak.unzip(x)"
        return Group, "named" if names else "tuple", names, None, *[read(x[field], values) for field in x.fields]
    plain = ak.to_numpy(x) if backend == "cpu" else ak.to_cupy(x)  # perhaps a copy, or a lazy buffer just made
    reader: Any = reader_for(type(plain))
    node, library, dtype, device, address_bits, *_ = reader(plain, values)
    values[-1] = owned(values[-1], plain)
    return node, _library(library), dtype, device, address_bits, True  # immutable

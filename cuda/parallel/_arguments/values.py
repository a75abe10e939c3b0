"""What reading a call's arguments gathers, beside their descriptions."""

from collections.abc import Callable
from typing import Any

from .._ir import Description


class Values(list[Any]):
    """Addresses and numbers, which are packed into a launch; and apart from them the lengths, which size it."""

    __slots__ = ("lengths",)
    lengths: tuple[Any, ...]


def no_values() -> Values:
    values = Values()
    values.lengths = ()
    return values


Reader = Callable[[Any, Values], Description]


class OwnedAddress(int):
    """An address that keeps its memory alive for as long as the call's values are."""

    owner: Any


def owned(address: int, owner: Any) -> OwnedAddress:
    result = OwnedAddress(address)
    result.owner = owner
    return result

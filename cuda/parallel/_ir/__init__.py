"""What a call is to do, for any target: its arguments as nodes, and a pipeline of kernels over them."""

from .emitter import Cell, Emitter, Value, staged
from .kernel import BAD_OFFSETS, SIGNATURES, Kernel, Pipeline, Port, Result, Sizes, Step, key_of
from .nodes import (
    Description,
    Fixed,
    Group,
    Node,
    Number,
    Scope,
    check_fits,
    counted,
    is_function,
    module,
    refused,
    stored_type,
    zipped,
)
from .views import MOST_STATE_BYTES, State, View, Walk

"""Small host arrays that are parameters rather than data, such as the edges of bins."""

from typing import Any

import numpy as np

from ._call import Call
from ._describe import describe
from ._device_array import DeviceArray
from ._libraries import untraced
from ._storage import HOST


@untraced
def beside(parameters: np.ndarray[Any, Any], x: Any) -> Any:
    """`parameters` on the device that `x` is on."""
    if hasattr(x, "dask") or parameters.dtype.kind not in "biuf":
        return parameters
    call = Call("histogram")
    call.build(describe(x, []), "x")
    return parameters if call.device == HOST else DeviceArray.copy_of(parameters, call.device)

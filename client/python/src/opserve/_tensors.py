from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opserve._errors import invalid_argument

Array = NDArray[Any]
Tensors = Mapping[str, ArrayLike]


def to_wire_order(name: str, value: ArrayLike) -> Array:
    """Returns the array as row-major and little-endian, copying only if it is not."""
    array = np.asarray(value, order="C")
    dtype = array.dtype
    if dtype.hasobject:
        raise invalid_argument(f"tensor {name!r} holds Python objects, not numbers")
    return array.astype(dtype.newbyteorder("<")) if dtype.byteorder == ">" else array


def header_of(name: str, array: Array) -> dict[str, object]:
    return {"name": name, "dtype": array.dtype.name, "shape": array.shape}


def encode(tensors: Tensors, target: Any) -> None:
    """Adds the tensors to a repeated field."""
    for name, value in tensors.items():
        array = to_wire_order(name, value)
        target.add(**header_of(name, array), data=array.tobytes())


def array_of(tensor: Any, data: bytes | memoryview) -> Array:
    """Makes an array of `data`, with the dtype and shape that the message `tensor` gives."""
    dtype = tensor.dtype
    if dtype == "bfloat16":
        import ml_dtypes  # noqa: PLC0415 - optional

        dtype = ml_dtypes.bfloat16
    # The copy is aligned and writable, as the message's bytes are not.
    return np.ndarray(tensor.shape[:], dtype, data).copy()

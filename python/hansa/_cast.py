"""Conversion between numeric types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa import _dtype, _native
from hansa._cuda import GpuCall
from hansa._errors import ArgumentError, Error, UnsupportedError, flag
from hansa._results import allocator_like, new_numpy, new_result
from hansa._tensor import gpu_of
from hansa._views import mark_written, operand_view, view_of


def _cast_array(x: NDArray[Any], target: _dtype.DType, saturate: bool, out: NDArray[Any] | None) -> Any:
    """The short way between plain arrays. None leaves the cast, or its error, to the general one."""
    code = _dtype.dtype_of_elements(x.dtype).code
    try:
        if out is None and target.bits >= 8 and code != target.code:
            out = new_numpy(target, x.shape)
        if out is None or _dtype.dtype_of_elements(out.dtype).code != target.code:
            return None
        _native.cast_arrays(x.__array_struct__, code, out.__array_struct__, target.code, saturate)
    except (Error, MemoryError, ValueError):
        return None
    return out


def cast(x: Any, dtype: object, *, saturate: bool = False, out: Any = None) -> Any:
    """Converts each element to `dtype`, rounding its exact value once.

    Floats round to nearest, with ties to even (hifloat8 and e8m0: away from zero). What is too large gives
    infinity, or else NaN, or else the largest value. A float loses its fraction on the way to an integer, and
    an integer keeps its low bits. With `saturate`, whatever is out of range gives the nearest finite value.
    A cast to the same type copies the bits, even then.

    The result has the shape and kind of `x`; it is a `Tensor` where that kind lacks the type, or the type is
    packed. With `out`, which has that type and as many elements, the values go there. `out` may share memory
    with `x`.

    A CUDA tensor is cast on its GPU, between float32, bfloat16 or float16 and a float of 8 or 4 bits.
    """
    saturate = flag(saturate, "saturate")
    target = _dtype.dtype(dtype)
    if type(x) is np.ndarray and (out is None or type(out) is np.ndarray):
        result = _cast_array(x, target, saturate, out)
        if result is not None:
            return result
    gpu = gpu_of(x)
    view = view_of(x, gpu)
    result = out
    if out is None:
        if not target.bits:
            raise UnsupportedError(f"{target} cannot be cast: it is not a numeric type")
        result = new_result(allocator_like(x), target, False, view.layout.shape)
    written = operand_view(result, "out", True, gpu)
    if written.dtype.code != target.code:
        raise ArgumentError(f"out is {written.dtype}, but the cast is to {target}")
    if gpu is None:
        _native.cast(view.layout, written.layout, saturate)
    else:
        call = GpuCall(gpu)
        call.run(
            _native.cuda_cast, call.dense_layout(x, "x"), call.dense_layout(result, "out", True), saturate
        )
    mark_written(out)
    return result

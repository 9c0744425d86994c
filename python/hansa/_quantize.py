"""Scaled formats: narrow elements, and a scale for each group of them."""

import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from hansa import _dtype, _native
from hansa._brief import shown
from hansa._errors import ArgumentError, plain_name, whole_number
from hansa._results import allocator_for, allocator_like, new_result
from hansa._torch import torch_if_instance
from hansa._views import mark_written, operand_view, view_of

# The numbers are those of hansa_scaling and hansa_mx_rule.
_SCALINGS = {"tensor": 1, "channel": 2, "block": 3}
_NVFP4 = 5
_RULES = {"floor": 0, "ceil": 1}


class _Scheme(NamedTuple):
    scaling: int
    code: int
    rule: int
    largest: float
    block_rows: int
    block_columns: int


def _choose(choices: dict[str, int], value: object, what: str) -> int:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{what} must be {' or '.join(map(repr, choices))}, not {shown(value)}")
    return choices[value]


def _read_block(block: object) -> tuple[int, int]:
    if block is None:
        return 0, 0
    if isinstance(block, tuple | list) and len(block) == 2:
        rows, columns = (whole_number(length, "a block's length", 32) for length in block)
        if rows > 0 and columns > 0:
            return rows, columns
    raise ArgumentError(f"block must be two positive lengths, not {shown(block)}")


def _read_scheme(
    name: object, scale: object, block: object, rule: object = "floor", largest: object = None
) -> _Scheme:
    text = name if isinstance(name, str) else _dtype.dtype(name).name
    scaling, code = _native.find_scheme(plain_name(text, "scheme"))
    if scale is not None:
        if scaling != _SCALINGS["tensor"]:
            raise ArgumentError(f"{text} has scales of its own, and takes no scale=")
        scaling = _choose(_SCALINGS, scale, "scale")
    if largest is not None and not (isinstance(largest, numbers.Real) and float(largest) > 0):
        raise ArgumentError(f"largest must be a positive number, not {shown(largest)}")
    return _Scheme(scaling, code, _choose(_RULES, rule, "rule"), float(largest or 0), *_read_block(block))


@dataclass(eq=False)
class Quantized:
    """What `quantize` returns. Make one yourself to `dequantize` tensors from elsewhere.

    `elements` has the shape of the values. Only NVFP4 has a `global_scale`, which multiplies its scales.
    """

    __module__ = "hansa"

    elements: Any
    scales: Any
    scheme: object
    _: KW_ONLY
    scale: str | None = None
    block: tuple[int, int] | None = None
    global_scale: float | None = None


def quantize(
    x: Any,
    scheme: object,
    *,
    scale: str | None = None,
    block: tuple[int, int] | None = None,
    rule: str = "floor",
    largest: float | None = None,
    out: Quantized | None = None,
) -> Quantized:
    """Converts floats to a scaled format. Groups run along the last axis.

    `scheme` is "mxfp8", "mxfp6", "mxfp4", "nvfp4" or "hifloat4". MX takes other elements as in "mxfp8_e5m2",
    and with `rule="ceil"` it clips nothing.

    Or it is float8_e4m3fn, float8_e5m2 or hifloat8, with a float32 `scale` for the "tensor" (the default),
    for each "channel" (row), or for each "block" (of 128 by 128, unless `block` says otherwise). Each group's
    largest value becomes `largest`, by default 448, 57344 or 16.

    With `out`, an earlier result for the same scheme and shape, that is filled and returned.
    """
    settings = _read_scheme(scheme, scale, block, rule, largest)
    view, allocate = view_of(x), allocator_like(x)
    if out is None:
        scales_code, scales_shape = _native.scheme_scales(settings, view.layout)
        elements = new_result(allocate, _dtype.dtype(settings.code), False, view.layout.shape)
        scales = new_result(allocate, _dtype.dtype(scales_code), False, scales_shape)
    elif isinstance(out, Quantized):
        elements, scales = out.elements, out.scales
    else:
        raise ArgumentError(f"out must be a hansa.Quantized, not {type(out).__name__}")
    outputs = operand_view(elements, "elements", written=True), operand_view(scales, "scales", written=True)
    global_scale = _native.quantize(settings, view.layout, outputs[0].layout, outputs[1].layout)
    mark_written(out and elements)
    mark_written(out and scales)
    result = out or Quantized(elements, scales, scheme)
    result.scheme, result.scale, result.block = scheme, scale, block
    result.global_scale = global_scale if settings.scaling == _NVFP4 else None
    return result


def dequantize(q: Quantized, dtype: object = "float32", *, out: Any = None) -> Any:
    """Multiplies the elements by their scales in float32, and casts that to `dtype`.

    The result is a PyTorch tensor if the scales are, and otherwise NumPy's. With `out`, of that type and
    shape, the values go there.
    """
    if not isinstance(q, Quantized):
        raise ArgumentError(f"expected a hansa.Quantized, not {type(q).__name__}")
    settings, target = _read_scheme(q.scheme, q.scale, q.block), _dtype.dtype(dtype)
    if (q.global_scale is None) == (settings.scaling == _NVFP4):
        raise ArgumentError("NVFP4 needs a global_scale, and no other scheme has one")
    try:
        global_scale = 1.0 if q.global_scale is None else float(q.global_scale)
    except (TypeError, ValueError, RuntimeError):
        raise ArgumentError(f"global_scale must be a number, not {shown(q.global_scale)}") from None
    elements, scales = operand_view(q.elements, "elements"), operand_view(q.scales, "scales")
    result = out
    if out is None:
        allocate = allocator_for("pt" if torch_if_instance(q.scales) else "np")
        result = new_result(allocate, target, False, elements.layout.shape)
    written = operand_view(result, "out", written=True)
    if written.dtype.code != target.code:
        raise ArgumentError(f"out is {written.dtype}, but dtype is {target}")
    _native.dequantize(settings, elements.layout, scales.layout, global_scale, written.layout)
    mark_written(out)
    return result

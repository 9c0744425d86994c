"""HANS, with the signatures that torch_npu gives it."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from hansa import _dtype, _native
from hansa._cuda import GpuCall
from hansa._errors import ArgumentError, flag, whole_number
from hansa._layout import Layout
from hansa._results import allocator_like, new_result
from hansa._tensor import as_bytes, gpu_of
from hansa._views import mark_written, operand_view

_BUFFER_NAMES = ("pdf", "mantissa", "fixed", "var")


class HansSizes(NamedTuple):
    """Sizes in bytes, each a whole number of elements."""

    mantissa: int
    fixed: int
    var: int


class HansCall(NamedTuple):
    """The operands are in the C call's order."""

    encodes: bool
    operands: tuple[Layout, ...]
    statistic: bool
    reshuff: bool
    max_cores: int
    sample_rows: int


def _run(call: HansCall, operands: dict[str, Any], written: Sequence[bool]) -> None:
    """`call` has no operands yet. The tensor is the first when encoding, and the last when decoding."""
    tensor = "the input" if call.encodes else "out"
    gpu = gpu_of(operands[tensor])
    views = {
        name: operand_view(value, name, is_written, gpu)
        for (name, value), is_written in zip(operands.items(), written, strict=True)
    }
    layouts = {name: view.layout for name, view in views.items()}
    if gpu is None:
        _native.hans_run(call._replace(operands=tuple(layouts.values())))
    else:
        on_gpu = GpuCall(gpu)
        layouts[tensor] = on_gpu.dense_layout(operands[tensor], tensor, not call.encodes)
        on_gpu.run(_native.cuda_hans_run, call._replace(operands=tuple(layouts.values())), 0)
    for value in itertools.compress(operands.values(), written):
        mark_written(value)


def _cores(max_cores: int) -> int:
    """In C, 0 would mean the default."""
    cores = whole_number(max_cores, "max_cores", bits=32)
    if cores == 0:
        raise ArgumentError("max_cores is 0, and must be 1 to 56")
    return cores


def hans_bound(count: int, *, max_cores: int = 40) -> int:
    """Returns the bytes that `fixed` and `var` must have together. With reshuff, `fixed` alone must."""
    any_float = _dtype.dtype("float32").code
    return _native.hans_sizes(any_float, whole_number(count, "the count"), 0, False, _cores(max_cores))[3]


def hans_sizes(
    count: int, dtype: object, *, budget: int | None = None, reshuff: bool = False, max_cores: int = 40
) -> HansSizes:
    """Returns buffer sizes that work for any `count` values.

    `budget` is the size wanted for `fixed`, by default the bound. It is raised where it would leave a core
    less than 8,704 bytes, which Ascend's decoder can mishandle, and with reshuff to the bound.
    """
    if budget is not None and whole_number(budget, "the budget") < 0:
        raise ArgumentError(f"the budget is {budget}, and cannot be negative")
    wanted = 0 if budget is None else max(budget, 1)
    code, count = _dtype.dtype(dtype).code, whole_number(count, "the count")
    return HansSizes(
        *_native.hans_sizes(code, count, wanted, flag(reshuff, "reshuff"), _cores(max_cores))[:3]
    )


def _new_buffers(input: Any, reshuff: bool, max_cores: int) -> tuple[Any, ...]:
    view, allocate = operand_view(input, "the input", gpu=gpu_of(input)), allocator_like(input)
    sizes = hans_sizes(math.prod(view.layout.shape), view.dtype, reshuff=reshuff, max_cores=max_cores)
    mantissa, fixed, var = (
        new_result(allocate, view.dtype, False, (size * 8 // view.dtype.bits,)) for size in sizes
    )
    # Parts of these stay unwritten, and must not carry old memory into a file.
    for buffer in fixed, var:
        if hasattr(buffer, "zero_"):
            buffer.zero_()
        else:
            as_bytes(buffer, "a buffer").fill(0)
    return new_result(allocate, _dtype.dtype("int32"), False, (256,)), mantissa, fixed, var


def hans_encode(
    input: Any,
    statistic: bool = False,
    reshuff: bool = False,
    *,
    out: Sequence[Any] | None = None,
    max_cores: int = 40,
    sample_rows: int = 0,
) -> tuple[Any, ...]:
    """Compresses a float16, bfloat16 or float32 tensor as Ascend's HansEncode does.

    Returns (pdf, mantissa, fixed, var), which are `out` if that is given. `pdf` is then counted with
    `statistic`, and otherwise only read. Without `out`, it is always counted, and the buffers are allocated
    at sizes that always suffice.

    `max_cores` is the chip's number of vector cores. It shapes the output, and is not a thread count.
    If `sample_rows` is not 0, only so many rows of 64 values are counted.
    """
    statistic, reshuff = flag(statistic, "statistic"), flag(reshuff, "reshuff")
    if whole_number(sample_rows, "sample_rows") < 0:
        raise ArgumentError(f"sample_rows is {sample_rows}, and cannot be negative")
    if out is None:
        out, statistic = _new_buffers(input, reshuff, max_cores), True
    if not isinstance(out, Sequence) or len(out) != len(_BUFFER_NAMES):
        raise ArgumentError("out must be the four buffers (pdf, mantissa, fixed, var)")
    call = HansCall(True, (), statistic, reshuff, _cores(max_cores), sample_rows)
    operands = dict(zip(("the input", *_BUFFER_NAMES), (input, *out), strict=True))
    _run(call, operands, (False, statistic, True, True, True))
    return tuple(out)


def hans_decode(mantissa: Any, fixed: Any, var: Any, pdf: Any, reshuff: bool = False, *, out: Any) -> Any:
    """Restores the tensor into `out`, as Ascend's HansDecode does, and returns `out`.

    `reshuff` and `pdf` must be as they were for encoding. The format has no checksum, so damage to the
    values' bits goes unnoticed.
    """
    operands = {"mantissa": mantissa, "fixed": fixed, "var": var, "pdf": pdf, "out": out}
    _run(
        HansCall(False, (), False, flag(reshuff, "reshuff"), 0, 0),
        operands,
        (False, False, False, False, True),
    )
    return out

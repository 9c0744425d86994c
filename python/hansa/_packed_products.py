"""Products of PyTorch's tensors with packed matrices. Importing this imports PyTorch."""

from collections.abc import Iterator
from typing import Any

from hansa import _native
from hansa._dtype import dtype
from hansa._packed import Packed, linear
from hansa._torch import import_torch
from hansa._torch_threads import threads_of

torch: Any = import_torch()

_CODES = {torch.bfloat16: dtype("bfloat16").code, torch.float32: dtype("float32").code}
INPUT_TYPES = tuple(_CODES)
PLAIN_KINDS = (torch.Tensor, torch.nn.Parameter)

# Whole panels are decoded fastest.
PANEL_ROWS = 16

# The values that are unpacked at once.
_SLAB_SIZE = 4 << 20

# With Intel's AMX, PyTorch multiplies bfloat16 several times as fast as any vector kernel can. By the
# instructions' rates, that pays for unpacking from about this many tokens.
_LEAST_TOKENS_FOR_AMX = 64
_HAS_AMX = torch.cpu._is_amx_tile_supported()

# Without these instructions, PyTorch multiplies float32 much faster than bfloat16.
_HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()


def _slabs_of(packed: Packed) -> Iterator[tuple[slice, Any]]:
    rows, columns = packed.shape
    step = max(1, _SLAB_SIZE // (PANEL_ROWS * columns)) * PANEL_ROWS
    for first in range(0, rows, step):
        yield (
            slice(first, first + step),
            packed.unpack(torch.arange(first, min(first + step, rows), device="cpu")),
        )


def _suits_amx(x: Any) -> bool:
    return bool(_HAS_AMX and x.dtype == torch.bfloat16 and x.shape[:-1].numel() >= _LEAST_TOKENS_FOR_AMX)


def product(x: Any, packed: Packed, bias: Any = None) -> Any:
    """`x @ matrix.T + bias`."""
    if not _suits_amx(x) or (bias is not None and bias.dtype != x.dtype):
        return linear(x, packed, bias)
    result = x.new_empty((len(x), packed.shape[0]))
    for rows, slab in _slabs_of(packed):
        result[:, rows] = torch.nn.functional.linear(x, slab, None if bias is None else bias[rows])
    return result


def product_with_rows(x: Any, packed: Packed) -> Any:
    """`x @ matrix`, which is the gradient of a layer's input."""
    sums = torch.zeros(len(x), packed.shape[1], dtype=torch.float32, device="cpu")
    for rows, slab in _slabs_of(packed):
        if _HAS_BFLOAT16 and x.dtype == torch.bfloat16:
            sums += x[:, rows] @ slab
        else:
            sums.addmm_(x[:, rows].float(), slab.float())
    return sums.to(x.dtype)


def _is_watched(*operands: Any) -> bool:
    """Whether PyTorch has to see the operator: for gradients, autocast, tracing or a mode."""
    if torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in operands):
        return True
    return bool(
        torch.is_autocast_enabled("cpu")
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )


def _dense_layout(tensor: Any) -> Any:
    """As `view_of` gives it, in a fifth of the time. None for all but the usual tensors."""
    is_usual = type(tensor) in PLAIN_KINDS and tensor.is_cpu and tensor.layout is torch.strided
    code = _CODES.get(tensor.dtype) if is_usual else None
    if code is None or tensor.is_nested or tensor.is_neg() or not tensor.is_contiguous():
        return None
    return tensor.data_ptr(), tensor.nbytes, 0, code, False, tensor.shape, None


def quick_linear(packed: Packed, x: Any, weight: Any, bias: Any = None) -> Any:
    """`torch.nn.functional.linear`, or None if the call has to go through PyTorch's dispatcher."""
    if _is_watched(x, weight, bias):
        return None
    inputs, biases = _dense_layout(x), None if bias is None else _dense_layout(bias)
    rows, columns = packed.shape
    if (
        not inputs
        or inputs[5][-1:] != (columns,)
        or (bias is not None and not (biases and biases[5] == (rows,)))
    ):
        return None
    if _suits_amx(x):
        return None
    shape = (*inputs[5][:-1], rows)
    result = x.new_empty(shape)
    outputs: Any = result.data_ptr(), result.nbytes, 0, inputs[3], False, shape, None
    _native.linear(inputs, packed._handle, biases, outputs, threads_of(torch))
    return result

"""Passing PyTorch's CUDA tensors to the library's GPU calls."""

from collections.abc import Callable
from typing import Any

from hansa import _native
from hansa._errors import ArgumentError, OutOfMemoryError, UnsupportedError, whole_number
from hansa._layout import Layout
from hansa._tensor import Tensor
from hansa._torch import import_torch
from hansa._views import View, operand_view, view_of


def has_cuda(device: int = 0) -> bool:
    """Returns whether Hansa was built with its GPU kernels, and they can run on the GPU of this number."""
    try:
        _native.cuda_check(whole_number(device, "the GPU's number", bits=32))
    except UnsupportedError:
        return False
    return True


def gpu_named(device: Any) -> Any:
    """Returns the torch.device, with its number, if `device` names a GPU that PyTorch can use, else None."""
    torch = import_torch()
    try:
        found = torch.device(device)
    except (RuntimeError, TypeError):
        return None
    if found.type != "cuda" or (found.index or 0) >= torch.cuda.device_count():
        return None
    return found if found.index is not None else torch.device("cuda", torch.cuda.current_device())


class GpuCall:
    """One call, on PyTorch's current stream. The kernels take no strides, so PyTorch copies what has them."""

    def __init__(self, device: Any) -> None:
        self.device = device
        self.stream: int = import_torch().cuda.current_stream(device).cuda_stream
        self._views: list[View] = []
        self._copies: list[tuple[Any, Any, str]] = []

    def dense_layout(self, value: Any, name: str, written: bool = False, always_copy: bool = False) -> Layout:
        """A copy that is written goes back to `value` once the call has succeeded."""
        view = operand_view(value, name, written, self.device)
        tensor = value.buffer if isinstance(value, Tensor) else value
        if always_copy or not tensor.is_contiguous():
            torch = import_torch()
            try:
                dense = tensor.detach().clone(memory_format=torch.contiguous_format)
            except torch.cuda.OutOfMemoryError as error:
                raise OutOfMemoryError(f"out of memory on {self.device} for a copy of {name}") from error
            if written:
                self._copies.append((tensor, dense, name))
            view = view_of(
                Tensor(dense, value.dtype, value.shape) if tensor is not value else dense, self.device
            )
        self._views.append(view)
        return view.layout

    def run(self, function: Callable[..., None], *arguments: Any) -> None:
        """The stream is the function's last argument."""
        try:
            function(*arguments, self.stream)
        except OutOfMemoryError:
            # Scratch space comes from the driver, which may have lost all its memory to PyTorch's cache.
            import_torch().cuda.empty_cache()
            function(*arguments, self.stream)
        for value, dense, name in self._copies:
            try:
                value.detach().copy_(dense)
            except RuntimeError as error:
                raise ArgumentError(f"{name} cannot be written: {error}") from error

"""The matrix that a packed weight shares with its views. Importing this imports PyTorch."""

import copy
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from hansa._packed import pack
from hansa._packed_products import PANEL_ROWS, torch


def view_like(like: Any, memory: Any, skipped_bytes: int = 0) -> Any:
    """`memory` holds the matrix, but for the bytes at its start that are skipped."""
    offset = like.storage_offset() - skipped_bytes // like.element_size()
    view = torch.empty(0, dtype=like.dtype, device=memory.device)
    return view.set_(memory.untyped_storage(), offset, like.shape, like.stride())


class Store:
    """The packed form has one row for each of a layer's outputs. If the matrix has not, it `is_turned`."""

    def __init__(self, matrix: Any, is_turned: bool) -> None:
        self.shape, self.is_turned = tuple(matrix.shape), is_turned
        self.put(matrix)

    def put(self, matrix: Any) -> None:
        self.packed = pack(matrix.detach().T if self.is_turned else matrix)
        self._last_given: Callable[[], Any] = lambda: None

    def empty(self, device: str) -> Any:
        return torch.empty(self.shape, dtype=torch.bfloat16, device=device)

    def matrix(self) -> Any:
        return self.packed.unpack(out=self.empty("cpu").T).T if self.is_turned else self.packed.unpack()

    def values_of(self, view: Any) -> Any:
        """Decodes only the rows that the view reaches."""
        if not view.numel():
            return torch.empty(view.shape, dtype=view.dtype, device="cpu")
        if self.is_turned:
            return view_like(view, self.matrix())
        reach = sum((length - 1) * stride for length, stride in zip(view.shape, view.stride(), strict=True))
        row_bytes, width = 2 * self.shape[1], view.element_size()
        # A panel starts on an element of any type.
        first = view.storage_offset() * width // row_bytes // PANEL_ROWS * PANEL_ROWS
        end = -(-(view.storage_offset() + reach + 1) * width // row_bytes)
        return view_like(view, self.packed.unpack(torch.arange(first, end, device="cpu")), first * row_bytes)

    def matrix_for(self, state: Mapping[str, Any]) -> Any:
        """Programs that save a state dict know tied weights by their address."""
        last = self._last_given()
        if last is not None and any(each is last for each in state.values()):
            return last.detach()
        matrix = self.matrix()
        self._last_given = weakref.ref(matrix)
        return matrix

    def __deepcopy__(self, memo: object) -> "Store":
        twin = copy.copy(self)
        twin._last_given = lambda: None
        return twin

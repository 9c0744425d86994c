"""How a tensor is passed to the extension."""

from typing import NamedTuple


class Layout(NamedTuple):
    """The fields of a hansa_tensor."""

    address: int
    size: int
    offset: int
    code: int
    unpacked: bool
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None

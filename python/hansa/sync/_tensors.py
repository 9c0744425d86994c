"""The ways in which a caller can give named tensors."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from hansa._brief import shown
from hansa._errors import ArgumentError, Error, encoded_text
from hansa._tensor import gpu_of
from hansa._torch import torch_if_module
from hansa._views import View, is_array, view_of


class _Module(Protocol):
    def state_dict(self) -> Any: ...


NamedTensors = Mapping[str, Any] | Iterable[tuple[str, Any]] | _Module


def as_mapping(given: Any) -> Mapping[str, Any] | None:
    """Returns None for pairs."""
    given = given.state_dict(keep_vars=True) if torch_if_module(given) else given
    return given if isinstance(given, Mapping) else None


def pairs_in(given: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(given, Iterable) or isinstance(given, str | bytes) or is_array(given):
        raise ArgumentError(f"expected a state dict or (name, tensor) pairs, not {type(given).__name__}")
    for pair in given:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ArgumentError(f"expected a (name, tensor) pair, not {type(pair).__name__}")
        encoded_text(pair[0], "a tensor's name")
        yield pair[0], pair[1]
        # The next gather should find the memory free.
        del pair


def named_view(name: str, tensor: Any, advice: str) -> View:
    """`advice` is for a tensor that is sharded or on a GPU."""
    try:
        return view_of(tensor)
    except Error as error:
        if not is_array(tensor):
            kind = type(tensor).__name__
            raise ArgumentError(
                f"{shown(name)} is a {kind}, not a tensor; leave it out on both sides"
            ) from None
        is_elsewhere = hasattr(tensor, "full_tensor") or gpu_of(tensor)
        raise type(error)(
            f"tensor {shown(name)}: {error}" + (f"; {advice}" if is_elsewhere else "")
        ) from None

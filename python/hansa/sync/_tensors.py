"""The ways in which a caller can give named tensors."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hansa._brief import shown
from hansa._errors import ArgumentError, Error
from hansa._torch import torch_if_module
from hansa._views import View, is_array, view_of

# Also a torch.nn.Module.
NamedTensors = Mapping[str, Any] | Iterable[tuple[str, Any]]


def as_mapping(given: Any) -> Mapping[str, Any] | None:
    """Returns None for tensors that come one at a time."""
    given = given.state_dict() if torch_if_module(given) else given
    return given if isinstance(given, Mapping) else None


def pairs_in(given: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(given, Iterable) or isinstance(given, str | bytes) or is_array(given):
        raise ArgumentError(f"expected a state dict or (name, tensor) pairs, not {type(given).__name__}")
    for pair in given:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ArgumentError(f"expected a (name, tensor) pair, not {type(pair).__name__}")
        yield pair[0], pair[1]
        # The next gather should find the memory free.
        del pair


def named_view(name: str, tensor: Any) -> View:
    try:
        return view_of(tensor)
    except Error as error:
        advice = "; gather it with full_tensor() first" if hasattr(tensor, "full_tensor") else ""
        raise type(error)(f"tensor {shown(name)}: {error}{advice}") from None

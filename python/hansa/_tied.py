"""Saving and loading a PyTorch module whose tensors may be tied, as safetensors does it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from hansa._brief import shown
from hansa._errors import ArgumentError, MismatchError
from hansa._torch import torch_if_instance


def state_of(model: Any) -> dict[str, Any]:
    if not hasattr(model, "state_dict"):
        raise ArgumentError(f"expected a torch.nn.Module, not {type(model).__name__}")
    return dict(model.state_dict())


def _span(tensor: Any) -> tuple[int, int]:
    """Where it starts and ends in its storage, in bytes."""
    last = sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
    start, width = tensor.storage_offset(), tensor.element_size()
    return start * width, (start + last + 1) * width


def overlapping_groups(state: Mapping[str, Any]) -> Iterator[list[str]]:
    by_storage = defaultdict(list)
    for name, tensor in state.items():
        torch = torch_if_instance(tensor)
        if torch and tensor.layout == torch.strided and tensor.numel() and tensor.data_ptr():
            by_storage[tensor.device, tensor.untyped_storage().data_ptr()].append((*_span(tensor), name))
    for spans in by_storage.values():
        group: list[str] = []
        reach = 0
        for start, end, name in sorted(spans):
            if group and start >= reach:
                yield group
                group = []
            group.append(name)
            reach = max(reach, end)
        yield group


def _fills_storage(tensor: Any) -> bool:
    """Whether it has each byte of its storage just once."""
    stride = 1
    for own_stride, length in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if length > 1 and own_stride != stride:
            return False
        stride *= length
    return _span(tensor) == (0, tensor.untyped_storage().nbytes())


def stand_ins(state: Mapping[str, Any], stored: Collection[str] = ()) -> dict[str, str]:
    """Maps each tensor that need not be stored to the one that holds its values.

    That is the first by name which fills their storage, and among those one that is `stored` already. Where
    none does, all must be stored.
    """
    found: dict[str, str] = {}
    for group in overlapping_groups(state):
        whole = [name for name in group if _fills_storage(state[name])]
        if whole:
            holder = min(whole, key=lambda name: (name not in stored, name))
            found |= {name: holder for name in sorted(group) if name != holder}
    return found


def _listed(what: str, names: list[str]) -> list[str]:
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return (
        [f"{what} key(s) in state_dict: {', '.join(map(shown, sorted(names)[:20]))}{more}"] if names else []
    )


def load_into(model: Any, tensors: Mapping[str, Any], strict: bool) -> tuple[set[str], list[str]]:
    tied = stand_ins(state_of(model), tensors)
    try:
        absent, surplus = model.load_state_dict(tensors, strict=False)
    except RuntimeError as error:
        raise MismatchError(str(error)) from None
    missing = [name for name in absent if name not in tied]
    # A second copy of a tied tensor may differ from the first, and the model can hold only one.
    unexpected = [*surplus, *(name for name in tied if name in tensors)]
    if strict and (missing or unexpected):
        faults = "; ".join(_listed("Missing", missing) + _listed("Unexpected", unexpected))
        raise MismatchError(f"the file does not fit this {type(model).__name__}. {faults}")
    return set(missing), unexpected

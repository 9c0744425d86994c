"""Packs the weights of a PyTorch model's linear layers and embeddings. Importing this imports PyTorch."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from hansa._brief import shown
from hansa._pack_report import BEING_TRAINED, NOT_A_LAYER, PackReport
from hansa._packed_products import PLAIN_KINDS, torch
from hansa._packed_weight import PackedWeight, is_plain_parameter
from hansa._system import return_free_memory
from hansa._tied import overlapping_groups


def _is_conv1d(module: Any) -> bool:
    """GPT-2's linear layer, whose weight has one row for each input."""
    return type(module).__name__ == "Conv1D" and type(module).__module__.startswith("transformers.")


def _is_layer(module: Any) -> bool:
    return isinstance(module, torch.nn.Linear | torch.nn.Embedding) or _is_conv1d(module)


class _Place(NamedTuple):
    """Where a model has a parameter or a buffer. It does not keep the tensor alive."""

    module: Any
    key: str

    @property
    def tensor(self) -> Any:
        return self.module._parameters.get(self.key, self.module._buffers.get(self.key))

    @property
    def is_of_layer(self) -> bool:
        return self.key == "weight" and _is_layer(self.module)


def _places_in(model: Any) -> dict[str, _Place]:
    return {
        f"{name}.{key}" if name else key: _Place(module, key)
        for name, module in model.named_modules(remove_duplicate=False)
        for key, tensor in (*module._parameters.items(), *module._buffers.items())
        if tensor is not None
    }


def _obstacle(place: _Place) -> str | None:
    tensor = place.tensor
    if isinstance(tensor, PackedWeight):
        return None
    if not is_plain_parameter(tensor):
        return f"it is a {type(tensor).__name__}, not a plain parameter"
    if tensor.layout != torch.strided:
        return "it is sparse"
    if not tensor.is_cpu:
        return f"it is on the device '{tensor.device}'"
    if tensor.dtype != torch.bfloat16:
        return f"it is {str(tensor.dtype).removeprefix('torch.')}, not bfloat16"
    if tensor.dim() != 2 or not tensor.numel():
        return f"its shape is {list(tensor.shape)}"
    if getattr(place.module, "max_norm", None) is not None:
        return "max_norm rewrites it in each call"
    return None


def _tied_groups(places: dict[str, _Place]) -> Iterator[list[str]]:
    """Each name is in one group, with those that share its tensor or its memory."""
    names = defaultdict(list)
    for name, place in places.items():
        names[id(place.tensor)].append(name)
    aliases = {each[0]: each for each in names.values()}
    # Other kinds of tensor may have no memory to look at.
    plain = {name: places[name].tensor for name in aliases if type(places[name].tensor) in PLAIN_KINDS}
    for group in overlapping_groups(plain):
        yield [alias for name in group for alias in aliases.pop(name)]
    yield from aliases.values()


def _view_of(tensor: Any) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _group_obstacle(group: dict[str, _Place]) -> str | None:
    first = next(iter(group.values())).tensor
    if any(
        place.tensor is not first and _view_of(place.tensor) != _view_of(first) for place in group.values()
    ):
        return f"{' and '.join(map(shown, group))} are different views of one memory"
    return next(filter(None, map(_obstacle, group.values())), None)


def _replace(places: list[_Place]) -> Any:
    """The places hold the same values. Those that had one parameter have one again."""
    originals = [place.tensor for place in places]
    packed = originals[0]
    # No gradient could pass a weight that was made in inference mode.
    with torch.inference_mode(False):
        if not isinstance(packed, PackedWeight):
            packed = PackedWeight.of(packed, is_turned=all(_is_conv1d(place.module) for place in places))
        successors = {id(each): _successor(each, packed) for each in originals}
    for place, original in zip(places, originals, strict=True):
        place.module._parameters[place.key] = successors[id(original)]
    return packed


def _successor(original: Any, packed: PackedWeight) -> Any:
    if isinstance(original, PackedWeight):
        return original
    successor = torch.nn.Parameter(packed, original.requires_grad)
    vars(successor).update(vars(original))
    return successor


def pack_loaded(module: Any, key: str) -> None:
    """For a loader that has just given the module this tensor."""
    place = _Place(module, key)
    if place.is_of_layer and not _obstacle(place):
        _replace([place])


def pack_if_likely(name: str, tensor: Any) -> Any:
    """For a loader that does not know the module yet. It must call `pack_model` in the end."""
    is_likely = name.endswith(".weight") and tensor.dtype == torch.bfloat16 and tensor.dim() == 2
    return PackedWeight.of(tensor) if is_likely and tensor.numel() else tensor


def _is_mapped(tensor: Any) -> bool:
    if type(tensor) not in PLAIN_KINDS or not tensor.is_cpu or tensor.layout != torch.strided:
        return False
    return not tensor.untyped_storage().resizable() and not tensor.is_shared()


def _let_go_of_files(tensors: list[Any], most_bytes: int) -> None:
    """Loaders map a file, and all that was read of it stays in the process while any tensor lies there."""
    mapped = [tensor for tensor in tensors if _is_mapped(tensor)]
    if sum(tensor.nbytes for tensor in mapped) <= most_bytes:
        for tensor in mapped:
            tensor.data = tensor.data.clone()


def _bytes_of(tensor: Any) -> int:
    return 0 if torch.nn.parameter.is_lazy(tensor) else int(tensor.numel() * tensor.element_size())


def _has_frozen_base(places: dict[str, _Place]) -> bool:
    """Then the layers that are left to train are an adapter, or a new head."""
    weights = [place.tensor for place in places.values() if place.is_of_layer]
    return 2 * sum(_bytes_of(each) for each in weights if each.requires_grad) < sum(map(_bytes_of, weights))


def _is_trained_plain(tensor: Any) -> bool:
    return bool(tensor.requires_grad and not isinstance(tensor, PackedWeight))


def _pack_group(group: dict[str, _Place], has_frozen_base: bool, report: PackReport) -> None:
    places = list(group.values())
    size = _bytes_of(places[0].tensor)
    if not any(place.is_of_layer for place in places):
        reason: str | None = NOT_A_LAYER
    elif has_frozen_base and all(_is_trained_plain(place.tensor) for place in places):
        reason = BEING_TRAINED
    else:
        reason = _group_obstacle(group)
    if reason is None:
        report.packed += group
        report.plain_bytes += size
        report.packed_bytes += _replace(places).store.packed.nbytes
    else:
        report.other_bytes += size
        is_listed = reason != NOT_A_LAYER or (size and places[0].tensor.dim() > 1)
        report.skipped |= {
            name: reason for name, place in group.items() if is_listed and _is_parameter(place)
        }
    for place in places:
        if reason == NOT_A_LAYER and isinstance(place.tensor, PackedWeight):
            # A loader has packed it before it knew the module.
            place.tensor.data = place.tensor.unpacked()


def _is_parameter(place: _Place) -> bool:
    return place.key in place.module._parameters or place.is_of_layer


def pack_model(model: Any) -> PackReport:
    places = _places_in(model)
    has_frozen_base = _has_frozen_base(places)
    was_mapped = any(_is_mapped(place.tensor) for place in places.values() if place.is_of_layer)
    groups = list(_tied_groups(places))
    order = {name: number for number, name in enumerate(places)}
    report = PackReport()
    for group in sorted(groups, key=lambda names: min(map(order.__getitem__, names))):
        _pack_group(
            {name: places[name] for name in sorted(group, key=order.__getitem__)}, has_frozen_base, report
        )
    for name, module in model.named_modules():
        if _is_layer(module) and "weight" not in (*module._parameters, *module._buffers):
            report.skipped[f"{name}.weight".lstrip(".")] = "it is computed from other tensors"
    if was_mapped:
        untied = [places[group[0]].tensor for group in groups if len(group) == 1]
        _let_go_of_files(untied, report.plain_bytes - report.packed_bytes)
    return_free_memory()
    return report

"""One item of a distributed checkpoint, as a tensor that safetensors can hold, and back."""

import io
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.distributed.checkpoint.default_planner import DefaultSavePlanner
from torch.distributed.checkpoint.planner import ReadItem, SavePlanner, WriteItem, WriteItemType
from torch.distributed.tensor import DTensor

from hansa._load import TensorSlice

# Other types are stored as bytes, along one more axis.
_NUMBER_TYPES = {
    getattr(torch, name)
    for names in (
        "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex64",
        "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz",
    )
    for name in names.split()
}

# HANSA_MAX_RANK, less that axis.
_MOST_AXES = 31


class StoredItem(NamedTuple):
    values: Any
    is_pickled: bool = False


def _stays_as_it_is(item: WriteItem, planner: SavePlanner) -> bool:
    """PyTorch writes each item before it asks for the next, so any planner but its own may reuse a buffer."""
    return all(
        getattr(getattr(planner, name, None), "__func__", None) is getattr(DefaultSavePlanner, name)
        for name in ("resolve_data", "lookup_object", "transform_object")
    ) and type(vars(planner)["state_dict"][item.index.fqn]) in (torch.Tensor, torch.nn.Parameter, DTensor)


def _is_only_its_values(tensor: torch.Tensor, item: WriteItem) -> bool:
    """A subclass such as torchao's keeps its values in inner tensors, or in attributes such as a scale."""
    declared = item.tensor_data and item.tensor_data.properties.dtype
    return (
        type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and (type(tensor) is torch.Tensor or not vars(tensor))
        and tensor.layout == torch.strided
        and not tensor.is_quantized
        and tensor.dim() <= _MOST_AXES
        # Bytes get their type back from the plan, which a planner's own cast does not update.
        and (tensor.dtype in _NUMBER_TYPES or tensor.dtype == declared)
    )


def _pickled(tensor: torch.Tensor) -> bytes:
    # torch.save() writes all the memory that a view looks into.
    if tensor.layout == torch.strided and tensor.untyped_storage().nbytes() != tensor.nbytes:
        tensor = tensor.clone()
    stream = io.BytesIO()
    torch.save(tensor, stream)
    return stream.getvalue()


def store_item(item: WriteItem, planner: SavePlanner) -> StoredItem:
    """The result is on the CPU, and stays true while the planner gives other items."""
    data = planner.resolve_data(item)
    if item.type == WriteItemType.BYTE_IO:
        assert isinstance(data, io.BytesIO)
        return StoredItem(np.frombuffer(data.getvalue(), np.uint8))
    assert isinstance(data, torch.Tensor)
    tensor = data.detach()
    if not _is_only_its_values(tensor, item):
        return StoredItem(np.frombuffer(_pickled(tensor.cpu()), np.uint8), is_pickled=True)
    tensor = tensor.as_subclass(torch.Tensor).to("cpu", copy=not _stays_as_it_is(item, planner))
    if tensor.dtype in _NUMBER_TYPES:
        return StoredItem(tensor)
    flat = tensor.resolve_conj().resolve_neg().contiguous().reshape(-1)
    return StoredItem(flat.view(torch.uint8).reshape(*tensor.shape, tensor.element_size()))


def unpickle_part(stored: TensorSlice, item: ReadItem) -> torch.Tensor:
    """As PyTorch's reader does, it makes only the classes that were declared safe, as torchao's are."""
    tensor: torch.Tensor = torch.load(io.BytesIO(stored[...].numpy()), "cpu", weights_only=True)
    for axis, (start, length) in enumerate(zip(item.storage_offsets, item.lengths, strict=True)):
        # Many subclasses cannot be narrowed, and need not be unless the ranks have changed.
        if length < tensor.shape[axis]:
            tensor = tensor.narrow(axis, start, length)
    return tensor


def read_part(stored: TensorSlice, item: ReadItem, declared: torch.dtype) -> torch.Tensor:
    box = tuple(
        slice(start, start + length) for start, length in zip(item.storage_offsets, item.lengths, strict=True)
    )
    values: torch.Tensor = stored[box]
    return values.view(declared).squeeze(-1) if values.dim() > len(box) else values

"""A PyTorch tensor whose values are packed. Importing this imports PyTorch.

Models do more with a weight than call its layer, so it stays a tensor. Products and embeddings read the
packed form. Any other operator gets the values unpacked, and what it writes to them is packed again.
"""

import copy
import importlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from hansa._errors import UnsupportedError
from hansa._packed import Packed, pack
from hansa._packed_products import (
    INPUT_TYPES,
    PANEL_ROWS,
    PLAIN_KINDS,
    product,
    product_with_rows,
    quick_linear,
)
from hansa._torch import import_torch

torch = import_torch()
aten = torch.ops.aten
_trees = importlib.import_module("torch.utils._pytree")

_Tensor: Any = torch.Tensor
_LINEAR = torch.nn.functional.linear


class Store:
    """What a weight shares with its views. The matrix has one row for each output."""

    def __init__(self, packed: Packed) -> None:
        self.packed = packed


def geometry_of(tensor: Any) -> tuple[Any, ...]:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.dtype


def _view_like(like: Any, memory: Any, skipped_bytes: int = 0) -> Any:
    """`memory` holds the matrix, but for the bytes at its start that are skipped."""
    offset = like.storage_offset() - skipped_bytes // like.element_size()
    view = torch.empty(0, dtype=like.dtype, device=memory.device)
    return view.set_(memory.untyped_storage(), offset, like.shape, like.stride())


class PackedWeight(_Tensor):
    """Its type, shape, strides and offset are those of a view of the store's matrix."""

    store: Store
    is_matrix: bool
    is_transpose: bool

    @staticmethod
    def __new__(cls: Any, store: Store, like: Any) -> Any:
        shape, strides, offset, dtype = geometry_of(like)
        weight = torch.Tensor._make_wrapper_subclass(cls, shape, strides, offset, dtype=dtype, device="cpu")
        whole = store.packed.shape, (store.packed.shape[1], 1), 0, torch.bfloat16
        weight.store = store
        weight.is_matrix = (shape, strides, offset, dtype) == whole
        weight.is_transpose = (shape[::-1], strides[::-1], offset, dtype) == whole
        return weight

    @classmethod
    def of(cls, plain: Any, *, is_transpose: bool = False) -> Any:
        packed = pack(plain.detach().T if is_transpose else plain)
        matrix = torch.empty(packed.shape, dtype=torch.bfloat16, device="meta")
        return cls(Store(packed), matrix.T if is_transpose else matrix)

    def unpacked(self) -> Any:
        """Decodes only the rows that the view reaches."""
        packed = self.store.packed
        if self.is_matrix or self.is_transpose:
            return packed.unpack() if self.is_matrix else packed.unpack().T
        if not self.numel():
            return torch.empty(self.shape, dtype=self.dtype, device="cpu")
        reach = sum((length - 1) * stride for length, stride in zip(self.shape, self.stride(), strict=True))
        row_bytes, width = 2 * packed.shape[1], self.element_size()
        # A panel starts on an element of any type.
        first = self.storage_offset() * width // row_bytes // PANEL_ROWS * PANEL_ROWS
        end = -(-(self.storage_offset() + reach + 1) * width // row_bytes)
        return _view_like(self, packed.unpack(torch.arange(first, end, device="cpu")), first * row_bytes)

    @classmethod
    def __torch_function__(cls, function: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        """A layer's call stops here. The way through the dispatcher takes as long as a small product does."""
        if torch.compiler.is_compiling():
            # The compiler would drop a tensor once its address was taken.
            return torch.compiler.disable(cls.__torch_function__)(function, kinds, args, kwargs)
        if function is _LINEAR and not kwargs and type(args[1]) is cls and args[1].is_matrix:
            result = quick_linear(args[1].store.packed, *args)
            if result is not None:
                return result
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, operator: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None:
            # The graph would have the allocation of each result, and nothing that fills it.
            raise UnsupportedError("a packed weight cannot be traced into a graph; export the plain model")
        kwargs = kwargs or {}
        result = _ON_PACKED[operator](*args, **kwargs) if operator in _ON_PACKED else NotImplemented
        if result is NotImplemented:
            # In inference mode, operators arrive that are made of others.
            result = operator.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        if torch.Tag.inplace_view in operator.tags and isinstance(args[0], cls):
            raise UnsupportedError(f"{operator} would change a packed weight's shape or memory; use a clone")
        return (_view if operator.is_view else _on_unpacked)(operator, args, kwargs)

    @property
    def data(self) -> Any:
        return torch.Tensor.data.__get__(self)

    @data.setter
    def data(self, value: Any) -> None:
        """PyTorch would give the tensor new memory, and leave it a packed weight with its old values."""
        is_same_view = isinstance(value, PackedWeight) and value.store is self.store
        if not is_same_view or geometry_of(value) != geometry_of(self):
            torch.utils.swap_tensors(self, self._in_my_place(value.detach()))

    def _in_my_place(self, values: Any) -> Any:
        """Gives the values what this tensor has beside its own."""
        if isinstance(self, torch.nn.Parameter):
            values = torch.nn.Parameter(values, requires_grad=False)
        own = ("store", "is_matrix", "is_transpose", "_is_param")
        vars(values).update((name, value) for name, value in vars(self).items() if name not in own)
        return values.requires_grad_(self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self._in_my_place(PackedWeight(copy.deepcopy(self.store, memo), self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle holds a plain tensor, since the packed form may change with any version."""
        return self._in_my_place(self.unpacked().contiguous()).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"packed {self.unpacked()!r}"

    # These would use the tensor's own memory, and it has none.
    def share_memory_(self) -> Any:
        self.data = self.unpacked()
        return self.share_memory_()

    def apply_(self, function: Callable[[float], float]) -> Any:
        return self.copy_(self.unpacked().apply_(function))

    def numpy(self, **options: Any) -> Any:
        return self.unpacked().numpy(**options)

    def tolist(self) -> Any:
        return self.unpacked().tolist()

    def __dlpack__(self, **options: Any) -> Any:
        return self.unpacked().__dlpack__(**options)


# The name and the tensor under which a store was last unpacked for a state dict.
_last_unpacked: weakref.WeakKeyDictionary[Store, tuple[str, Callable[[], Any]]] = weakref.WeakKeyDictionary()


def unpack_state(module: Any, state: dict[str, Any], prefix: str, _metadata: Any) -> None:
    """A hook for `state_dict`. Programs that save one read its memory, and know tied weights by address."""
    for name in (prefix + key for key in module._parameters):
        weight = state.get(name)
        if isinstance(weight, PackedWeight) and not isinstance(weight, torch.nn.Parameter):
            earlier, unpacked = _last_unpacked.get(weight.store, (name, lambda: None))
            if weight.is_matrix and earlier in state and state[earlier] is unpacked():
                state[name] = state[earlier].detach()
            else:
                state[name] = weight.unpacked().contiguous()
                if weight.is_matrix:
                    _last_unpacked[weight.store] = name, weakref.ref(state[name])


def _view(operator: Any, args: Any, kwargs: Any) -> Any:
    """A view stays packed, so that it costs nothing, and what is written to it reaches the weight."""
    weight, *rest = args
    if not isinstance(weight, PackedWeight):
        return _on_unpacked(operator, args, kwargs)
    matrix = torch.empty(weight.store.packed.shape, dtype=torch.bfloat16, device="meta")
    views = operator(_view_like(weight, matrix), *rest, **kwargs)
    # A view is an inference tensor only if its base is one.
    with torch.inference_mode(weight.is_inference()):
        return _trees.tree_map_only(torch.Tensor, lambda view: PackedWeight(weight.store, view), views)


def _written_by(operator: Any, args: Any, kwargs: Any) -> Iterator[Any]:
    for place, argument in enumerate(operator._schema.arguments):
        if argument.alias_info and argument.alias_info.is_write:
            yield from _trees.tree_leaves(args[place] if place < len(args) else kwargs.get(argument.name))


def _on_unpacked(operator: Any, args: Any, kwargs: Any) -> Any:
    written = {each.store for each in _written_by(operator, args, kwargs) if isinstance(each, PackedWeight)}
    matrices = {store: store.packed.unpack() for store in written}
    weights: dict[int, PackedWeight] = {}

    def plain(weight: PackedWeight) -> Any:
        values = _view_like(weight, matrices[weight.store]) if weight.store in written else weight.unpacked()
        weights[id(values)] = weight
        return values

    plain_args, plain_kwargs = _trees.tree_map_only(PackedWeight, plain, (args, kwargs))
    result = operator(*plain_args, **plain_kwargs)
    for store, matrix in matrices.items():
        store.packed = pack(matrix)
    return (
        _trees.tree_map_only(torch.Tensor, lambda each: weights.get(id(each), each), result)
        if written
        else result
    )


def _is_plain(tensor: Any, types: tuple[Any, ...] = INPUT_TYPES) -> bool:
    is_dense = type(tensor) in PLAIN_KINDS and tensor.layout == torch.strided
    return is_dense and tensor.is_cpu and tensor.dtype in types and not tensor.is_nested


def _mm(x: Any, weight: Any) -> Any:
    if isinstance(weight, PackedWeight) and _is_plain(x) and x.dim() == 2 and x.shape[1:] == weight.shape[:1]:
        if weight.is_transpose:
            return product(x, weight.store.packed)
        if weight.is_matrix:
            return product_with_rows(x, weight.store.packed)
    return NotImplemented


def _addmm(bias: Any, x: Any, weight: Any, *, beta: float = 1, alpha: float = 1) -> Any:
    is_usual = isinstance(weight, PackedWeight) and weight.is_transpose and beta == alpha == 1
    if (
        is_usual
        and _is_plain(x)
        and _is_plain(bias)
        and x.dim() == 2
        and (*x.shape[1:], *bias.shape) == weight.shape
    ):
        return product(x, weight.store.packed, bias)
    return NotImplemented


def _embedding(weight: Any, indexes: Any, *gradient_options: Any) -> Any:
    if (
        isinstance(weight, PackedWeight)
        and weight.is_matrix
        and _is_plain(indexes, (torch.int32, torch.int64))
    ):
        return weight.store.packed.unpack(indexes)
    return NotImplemented


_ON_PACKED: dict[Any, Callable[..., Any]] = {
    aten.mm.default: _mm,
    aten.addmm.default: _addmm,
    aten.embedding.default: _embedding,
}

"""A PyTorch tensor whose values are packed. Importing this imports PyTorch.

Models do more with a weight than call its layer, so it stays a tensor. Products and embeddings read the
packed form. Any other operator gets the values unpacked, and what it writes to them is packed again.
"""

import copy
import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from hansa._errors import UnsupportedError
from hansa._packed_products import INPUT_TYPES, PLAIN_KINDS, product, product_with_rows, quick_linear, torch
from hansa._packed_store import Store, view_like
from hansa._patching import is_loading

aten = torch.ops.aten
_trees = importlib.import_module("torch.utils._pytree")

_Tensor: Any = torch.Tensor
_Parameter: Any = torch.nn.Parameter
_LINEAR = torch.nn.functional.linear
_SAVING_STATE = torch.nn.Module._save_to_state_dict.__code__
_NO_MEMORY = "a packed weight has no plain memory; use weight.clone(), or the model's state_dict()"
_OWN_ATTRIBUTES = ("store", "is_rows", "is_columns", "_is_param")

# Each write unpacks the matrix, changes it and packs it again.
_writing = threading.RLock()


def _geometry_of(tensor: Any) -> tuple[Any, ...]:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.dtype


class PackedWeight(_Tensor):
    """Its type, shape, strides and offset are those of a view of the store's matrix.

    It `is_rows` if it is the packed form's own matrix, and `is_columns` if it is the transpose of that.
    """

    store: Store
    is_rows: bool
    is_columns: bool
    grad: Any
    _backward_hooks: Any

    @staticmethod
    def __new__(cls: Any, values: Any, requires_grad: bool = False) -> Any:
        """accelerate and PEFT replace a parameter by calling its class."""
        return torch.nn.Parameter(values, requires_grad)

    @classmethod
    def view_of(cls, store: Store, like: Any) -> Any:
        shape, strides, offset, dtype = _geometry_of(like)
        weight = _Tensor._make_wrapper_subclass(cls, shape, strides, offset, dtype=dtype, device="cpu")
        # Otherwise, code that reaches for the memory would follow a null pointer.
        torch._C._set_storage_data_ptr_access_error_msg(weight.untyped_storage()._cdata, _NO_MEMORY)
        whole = store.shape, (store.shape[1], 1), 0, torch.bfloat16
        straight = (shape, strides, offset, dtype) == whole
        turned = (shape[::-1], strides[::-1], offset, dtype) == whole
        weight.store = store
        weight.is_rows, weight.is_columns = (turned, straight) if store.is_turned else (straight, turned)
        return weight

    @classmethod
    def of(cls, plain: Any, *, is_turned: bool = False) -> Any:
        store = Store(plain, is_turned)
        return cls.view_of(store, store.empty("meta"))

    def unpacked(self) -> Any:
        return self.store.values_of(self)

    @classmethod
    def __torch_function__(cls, function: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        """A layer's call stops here. The way through the dispatcher takes as long as a small product does."""
        if torch.compiler.is_compiling():
            # The compiler would drop a tensor once its address was taken.
            return torch.compiler.disable(cls.__torch_function__)(function, kinds, args, kwargs)
        if function is _LINEAR and not kwargs and type(args[1]) is cls and args[1].is_rows:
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
        if operator.namespace == "c10d":
            # These write after they have returned.
            raise UnsupportedError(
                f"{operator} cannot take a packed weight; send a clone, and copy_() it back"
            )
        kwargs = kwargs or {}
        result = _ON_PACKED[operator](*args, **kwargs) if operator in _ON_PACKED else NotImplemented
        if result is NotImplemented:
            # In inference mode, operators arrive that are made of others.
            result = operator.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        if torch.Tag.inplace_view in operator.tags and isinstance(args[0], cls):
            raise UnsupportedError(f"{operator} would change a packed weight's shape or memory; use a clone")
        is_view = operator.is_view and operator is not aten._neg_view.default
        return (_view if is_view else _on_unpacked)(operator, args, kwargs)

    def detach(self) -> Any:
        """A state dict gets plain values, since programs that save one read its memory.

        A hook would serve only the modules that had the weight when it was packed. A loader takes state dicts
        for their names, and must not hold the plain model.
        """
        caller = sys._getframe(1)
        if caller.f_code is not _SAVING_STATE or is_loading():
            return _Tensor.detach(self)
        if _geometry_of(self) == _geometry_of(self.store.empty("meta")):
            return self.store.matrix_for(caller.f_locals["destination"])
        return self.unpacked().contiguous()

    def data_ptr(self) -> int:
        """Libraries know tied weights by this. No memory lies at such an address."""
        return int(1 << 62 | (id(self.store) + self.storage_offset()) << 8)

    @property
    def data(self) -> Any:
        return _Tensor.data.__get__(self)

    @data.setter
    def data(self, value: Any) -> None:
        """PyTorch would give the tensor new memory, and leave it a packed weight with its old values."""
        is_packed = isinstance(value, PackedWeight)
        if is_packed and value.store is self.store and _geometry_of(value) == _geometry_of(self):
            return
        may_go_back = not is_packed and value.dtype == self.dtype and value.is_cpu
        other, gradient = self._in_my_place(value.detach()), self.grad
        if may_go_back and type(other) is _Parameter:
            other.__class__ = _FormerlyPacked
        # torch.utils.swap_tensors() refuses while a view or a result is alive. Those keep the old values.
        self.__class__, other.__class__ = other.__class__, self.__class__
        self.__dict__, other.__dict__ = other.__dict__, self.__dict__
        torch._C._swap_tensor_impl(self, other)
        if gradient is not None and gradient.shape == self.shape:
            self.grad = gradient.to(self.device, self.dtype)
        # Setting them ties them to the new tensor.
        self._backward_hooks = self._backward_hooks

    def _in_my_place(self, values: Any) -> Any:
        """Gives the values what this tensor has beside its own."""
        if isinstance(self, _Parameter):
            values = _Parameter(values, requires_grad=False)
        vars(values).update(item for item in vars(self).items() if item[0] not in _OWN_ATTRIBUTES)
        return values.requires_grad_(self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self._in_my_place(self.view_of(copy.deepcopy(self.store, memo), self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle holds a plain tensor, since the packed form may change with any version."""
        return self._in_my_place(self.unpacked().contiguous()).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"packed {self.unpacked()!r}"

    def __format__(self, specification: str) -> str:
        return format(self.unpacked(), specification)

    # These would use the tensor's own memory.
    def share_memory_(self) -> Any:
        self.data = self.unpacked()
        return self.share_memory_()

    def numpy(self, **options: Any) -> Any:
        array = self.unpacked().numpy(**options)
        array.flags.writeable = False
        return array

    def tolist(self) -> Any:
        return self.unpacked().tolist()


class _FormerlyPacked(_Parameter):
    """A plain parameter that can be given its old `.data` again."""

    @property
    def data(self) -> Any:
        return _Tensor.data.__get__(self)

    @data.setter
    def data(self, value: Any) -> None:
        _Tensor.data.__set__(self, value.unpacked() if isinstance(value, PackedWeight) else value)


def is_plain_parameter(tensor: Any) -> bool:
    return type(tensor) in (_Parameter, _FormerlyPacked)


def _view(operator: Any, args: Any, kwargs: Any) -> Any:
    """A view stays packed, so that it costs nothing, and what is written to it reaches the weight."""
    weight, *rest = args
    if not isinstance(weight, PackedWeight):
        return _on_unpacked(operator, args, kwargs)
    views = operator(view_like(weight, weight.store.empty("meta")), *rest, **kwargs)
    # A view is an inference tensor only if its base is one.
    with torch.inference_mode(weight.is_inference()):
        return _trees.tree_map_only(torch.Tensor, lambda view: weight.view_of(weight.store, view), views)


def _written_by(operator: Any, args: Any, kwargs: Any) -> Iterator[Any]:
    for place, argument in enumerate(operator._schema.arguments):
        if argument.alias_info and argument.alias_info.is_write:
            yield from _trees.tree_leaves(args[place] if place < len(args) else kwargs.get(argument.name))


def _on_unpacked(operator: Any, args: Any, kwargs: Any) -> Any:
    written = {each.store for each in _written_by(operator, args, kwargs) if isinstance(each, PackedWeight)}
    if not written:
        args, kwargs = _trees.tree_map_only(PackedWeight, PackedWeight.unpacked, (args, kwargs))
        return operator(*args, **kwargs)
    weights: dict[int, PackedWeight] = {}

    def plain(weight: PackedWeight) -> Any:
        values = view_like(weight, matrices[weight.store]) if weight.store in written else weight.unpacked()
        weights[id(values)] = weight
        return values

    with _writing:
        matrices = {store: store.matrix() for store in written}
        args, kwargs = _trees.tree_map_only(PackedWeight, plain, (args, kwargs))
        result = operator(*args, **kwargs)
        for store, matrix in matrices.items():
            store.put(matrix)
    return _trees.tree_map_only(torch.Tensor, lambda each: weights.get(id(each), each), result)


def _is_plain(tensor: Any, types: tuple[Any, ...] = INPUT_TYPES) -> bool:
    is_dense = type(tensor) in PLAIN_KINDS and tensor.layout == torch.strided
    return is_dense and tensor.is_cpu and tensor.dtype in types and not tensor.is_nested


def _mm(x: Any, weight: Any) -> Any:
    if isinstance(weight, PackedWeight) and _is_plain(x) and x.dim() == 2 and x.shape[1:] == weight.shape[:1]:
        if weight.is_columns:
            return product(x, weight.store.packed)
        if weight.is_rows:
            return product_with_rows(x, weight.store.packed)
    return NotImplemented


def _addmm(bias: Any, x: Any, weight: Any, *, beta: float = 1, alpha: float = 1) -> Any:
    is_usual = isinstance(weight, PackedWeight) and weight.is_columns and beta == alpha == 1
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
    if isinstance(weight, PackedWeight) and weight.is_rows and _is_plain(indexes, (torch.int32, torch.int64)):
        return weight.store.packed.unpack(indexes)
    return NotImplemented


_ON_PACKED: dict[Any, Callable[..., Any]] = {
    aten.mm.default: _mm,
    aten.addmm.default: _addmm,
    aten.embedding.default: _embedding,
}

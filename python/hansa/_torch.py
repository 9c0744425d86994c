"""Recognises PyTorch's objects without importing it: whoever made one has imported it already."""

import importlib
import sys
from typing import Any

from hansa._errors import UnsupportedError


def torch_if_instance(value: object, class_name: str = "Tensor") -> Any:
    """Returns the torch module if `value` is of that class of it, else None."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(value, getattr(torch, class_name)) else None


def torch_if_module(value: object) -> Any:
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(value, torch.nn.Module) else None


def import_torch() -> Any:
    """For a call that was asked to make PyTorch's objects."""
    try:
        return sys.modules.get("torch") or importlib.import_module("torch")
    except ImportError as error:
        raise UnsupportedError(f"PyTorch cannot be imported: {error}") from error

"""Recognises PyTorch's objects without importing it: whoever made one has imported it already."""

import sys
from typing import Any


def torch_if_instance(value: object, class_name: str = "Tensor") -> Any:
    """Returns the torch module if `value` is of that class of it, else None."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(value, getattr(torch, class_name)) else None

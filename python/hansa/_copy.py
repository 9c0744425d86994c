"""Copies between strided views."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hansa import _native
from hansa._errors import whole_number
from hansa._views import View, is_array, mark_written, operand_view


def copy(dst: Any, src: Any) -> Any:
    """Copies `src` into `dst`, which has the same type and shape, and returns `dst`.

    Both may have any strides, and may share memory: the result is that of copying through a temporary. Where
    `dst` overlaps itself, the last index in row-major order wins.
    """
    to, source = operand_view(dst, "dst", written=True), operand_view(src, "src")
    _native.copy(to.layout, source.layout)
    mark_written(dst)
    return dst


def _index_views(operands: dict[str, Any]) -> list[View]:
    """Numbers that are not in an array take the type of those that are."""
    views = {
        name: operand_view(value, name)
        for name, value in operands.items()
        if is_array(value) and not isinstance(value, np.generic)
    }
    bits = 32 if any(view.dtype == "int32" for view in views.values()) else 64
    for name, value in operands.items():
        if name not in views:
            values = value if isinstance(value, Iterable) else [value]
            numbers = [whole_number(each, f"a number in {name}", bits) for each in values]
            views[name] = operand_view(np.array(numbers, f"int{bits}"), name)
    return [views[name] for name in operands]


def view_copy(
    dst: Any,
    dst_size: Any,
    dst_stride: Any,
    dst_offset: Any,
    src: Any,
    src_size: Any,
    src_stride: Any,
    src_offset: Any,
) -> Any:
    """CANN's ViewCopy: copies a view of the buffer `src` into a view of the buffer `dst`, and returns `dst`.

    Sizes, strides and offsets count elements of a buffer in row-major order. They are Python numbers, or
    arrays that are all int32 or all int64. The rank is 1 to 8, nothing is negative, and a view that leaves
    its buffer is refused before anything is written. Overlap is as for `copy`.
    """
    to, source = operand_view(dst, "dst", written=True), operand_view(src, "src")
    indexes = _index_views(
        {
            "dst_size": dst_size,
            "dst_stride": dst_stride,
            "dst_offset": dst_offset,
            "src_size": src_size,
            "src_stride": src_stride,
            "src_offset": src_offset,
        }
    )
    _native.view_copy(*(view.layout for view in (to, *indexes[:3], source, *indexes[3:])))
    mark_written(dst)
    return dst

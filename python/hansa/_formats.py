"""Conversion between CANN's storage formats."""

from collections.abc import Iterable
from typing import Any

from hansa import _dtype, _native
from hansa._brief import shown
from hansa._errors import ArgumentError, whole_number
from hansa._layout import read_shape, shape_only
from hansa._results import allocator_like, new_result
from hansa._views import mark_written, operand_view, view_of
from hansa.cann import Format, tensor_format

FormatLike = str | int | Format


def _options(c0: int | None, groups: int) -> tuple[int, int]:
    """In C, 0 stands for what the format's value says, or else the default."""
    for name, value in ("c0", 1 if c0 is None else c0), ("groups", groups):
        if whole_number(value, name) < 1:
            raise ArgumentError(f"{name} is {value}, and must be at least 1")
    return 0 if c0 is None else int(c0), 0 if groups == 1 else int(groups)


def format_shape(
    shape: int | Iterable[int],
    dtype: object,
    src_format: FormatLike,
    dst_format: FormatLike,
    *,
    c0: int | None = None,
    groups: int = 1,
) -> tuple[int, ...]:
    """Returns the shape that a tensor in the plain format `src_format` has in `dst_format`."""
    plain = shape_only(read_shape(shape), _dtype.dtype(dtype).code)
    formats = tensor_format(src_format).code, tensor_format(dst_format).code
    return _native.format_shape(plain, *formats, *_options(c0, groups))


def to_format(
    x: Any,
    src_format: FormatLike,
    dst_format: FormatLike,
    *,
    shape: int | Iterable[int] | None = None,
    c0: int | None = None,
    groups: int = 1,
    out: Any = None,
) -> Any:
    """Rearranges `x` between plain formats ("NCHW", "ND"), or to or from a tiled one ("FRACTAL_NZ").

    Padding is written as zeros, and ignored when read. `shape` is that of the result. It is needed from a
    tiled format, which does not record it, unless `out` is given.

    `c0` is the block length: by default 32 for 1-byte types and 16 for wider ones. `groups` is a
    convolution's, for FRACTAL_Z and its 3-D forms. Both must be the same on the way back.
    """
    source, target = tensor_format(src_format), tensor_format(dst_format)
    options = _options(c0, groups)
    view = view_of(x)
    wanted = None if shape is None else read_shape(shape)
    result = out
    if out is None:
        comes_from_tiles = (source.kind or "").startswith("tiled") and target.kind == "plain"
        if not comes_from_tiles:
            found = _native.format_shape(view.layout, source.code, target.code, *options)
        elif wanted is None:
            raise ArgumentError(f"{source.name} does not record the plain shape; pass it as shape")
        else:
            # A wrong shape is refused before it is allocated.
            found = wanted
            tiled = _native.format_shape(
                shape_only(found, view.dtype.code), target.code, source.code, *options
            )
            if tiled != view.layout.shape:
                raise ArgumentError(
                    f"{list(found)} in {target.name} is {list(tiled)} in {source.name}, but x has the shape "
                    f"{list(view.layout.shape)}; check shape, c0 and groups"
                )
        result = new_result(allocator_like(x), view.dtype, view.layout.unpacked, found)
    written = operand_view(result, "out", written=True)
    if wanted not in (None, written.layout.shape):
        raise ArgumentError(f"shape is {shown(wanted)}, but the result has the shape {written.layout.shape}")
    _native.to_format(view.layout, source.code, written.layout, target.code, *options)
    mark_written(out)
    return result

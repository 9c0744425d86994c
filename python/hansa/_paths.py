"""What the command does, for a file or a folder."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hansa import _native
from hansa._calls import BasePath, Call, Progress, chain_length
from hansa._dtype import DType
from hansa._errors import ArgumentError, encoded_text, flag
from hansa._files import FileName, encoded_path


def _word(text: object, what: str) -> bytes:
    encoded = encoded_text(text, what)
    if b"\0" in encoded:
        raise ArgumentError(f"{what} holds a NUL")
    return encoded


def _optional_word(text: object, what: str) -> bytes | None:
    return None if text is None else _word(text, what)


def _transfer(call: Call, src: FileName, dst: FileName | None, compresses: bool) -> Path:
    output = None if dst is None else encoded_path(dst)
    call.run(_native.transfer_path, encoded_path(src), output, compresses, stacklevel=4)
    return Path(call.outputs[0])


def compress_path(
    src: FileName,
    dst: FileName | None = None,
    *,
    best: bool = False,
    base: BasePath | None = None,
    share: bool = False,
    raw: bool = False,
    force: bool = False,
    remove: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Compresses a file or a folder as `hansa compress` does, and returns the output's path.

    By default that is `src` with ".hansa" added. `force` replaces an output that exists, and `remove` deletes
    `src` once the output has been synced and compared with it. With `share`, a folder's archives refer to
    each other, so that a tensor is stored once however many files hold it; they must then stay together.

    `progress(done, total)` gets the bytes read so far and in all, some twenty times a second, on any thread.
    An exception from it stops the call, as Ctrl-C does, and nothing is left behind.
    """
    return _transfer(
        Call(base, progress, best=best, share=share, raw=raw, force=force, remove=remove), src, dst, True
    )


def decompress_path(
    src: FileName,
    dst: FileName | None = None,
    *,
    base: BasePath | None = None,
    force: bool = False,
    remove: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Restores a file or a folder, and returns its path. The arguments are those of `compress_path`."""
    return _transfer(Call(base, progress, force=force, remove=remove), src, dst, False)


def series(
    run: FileName, *, all: bool = False, chain: int = 8, best: bool = False, progress: Progress | None = None
) -> list[Path]:
    """Stores the checkpoints in a folder as deltas of each other, and returns those that it has written.

    The newest stays plain unless `all` is set, and one in each `chain` is stored whole. Afterwards any
    checkpoint can be deleted or copied alone, and is read without a base. Call it again at any time.
    """
    call = Call(None, progress, all=all, best=best)
    call.run(_native.series_path, encoded_path(run), chain_length(chain))
    return [Path(each) for each in call.outputs]


def cast_path(
    src: FileName,
    dst: FileName,
    to: str | DType,
    *,
    scale: str | None = None,
    rule: str | None = None,
    saturate: bool = False,
    keep: str | Iterable[str] = (),
    as_stored: bool = False,
    ignore_loader: bool = False,
    best: bool = False,
    base: BasePath | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Converts a model as `hansa cast` does, and returns the report that its `--json` gives.

    `keep` is a POSIX regular expression, or several, for the names of tensors to leave as they are.
    `as_stored` casts what may be an unknown scaled format as plain numbers, and `ignore_loader` writes even
    what the model's own loader cannot read. Without them both are refused.
    """
    if not isinstance(keep, Iterable):
        raise ArgumentError(f"keep must be a string or several, not {type(keep).__name__}")
    report = Call(base, progress, best=best, force=force).run(
        _native.cast_path,
        encoded_path(src),
        encoded_path(dst),
        _word(to.name if isinstance(to, DType) else to, "to"),
        _optional_word(scale, "scale"),
        _optional_word(rule, "rule"),
        flag(saturate, "saturate"),
        flag(as_stored, "as_stored"),
        flag(ignore_loader, "ignore_loader"),
        tuple(_word(pattern, "keep") for pattern in ([keep] if isinstance(keep, str) else keep)),
    )
    return dict(json.loads(report))


def info(
    path: FileName, *, tensor: str | None = None, histogram: bool = False, base: BasePath | None = None
) -> dict[str, Any]:
    """Returns what a model, an archive or a folder holds, as `hansa info --json` gives it."""
    call = Call(base, histogram=histogram)
    return dict(json.loads(call.run(_native.info_path, encoded_path(path), _optional_word(tensor, "tensor"))))


def verify(
    path: FileName, *, base: BasePath | None = None, progress: Progress | None = None
) -> dict[str, Any]:
    """Checks every byte of an archive or a compressed folder, and raises the first fault that it finds.

    If there is none, it returns the report that `hansa verify --json` gives.
    """
    return dict(json.loads(Call(base, progress).run(_native.verify_path, encoded_path(path))))

"""Showing a compressed model to other programs."""

import contextlib
import errno
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from hansa._calls import BasePath, chain_of
from hansa._errors import ArgumentError, FileError, MissingFileError, from_status
from hansa._files import FileName, encoded_path, naming
from hansa._runtime import COMMAND, get_num_threads


def _argument(path: FileName) -> bytes:
    encoded = encoded_path(path)
    if not encoded:
        raise ArgumentError("a path is empty")
    return os.path.join(os.getcwdb(), encoded) if not os.path.isabs(encoded) else encoded


def _run(*arguments: str | bytes) -> None:
    """The server is a process, since a thread that holds the GIL may wait for a page of the mount."""
    with naming(str(COMMAND)):
        done = subprocess.run(
            [COMMAND, "--json", *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )
    if not done.stdout:
        raise FileError(errno.EIO, f"the mount's server ended with the status {done.returncode}")
    report = json.loads(done.stdout)
    for text in report["warnings"]:
        warnings.warn(text, stacklevel=4)
    if error := report.get("error"):
        if error["errno"] == errno.ENOENT:
            raise MissingFileError(errno.ENOENT, error["message"])
        raise from_status(error["status"], b"", error["message"].encode(), error["errno"])


def _unmount(folder: bytes) -> None:
    try:
        _run("unmount", folder)
    except FileError as error:
        if error.errno not in (errno.EINVAL, errno.ENOENT):
            raise


@contextlib.contextmanager
def mount(path: FileName, at: FileName | None = None, *, base: BasePath | None = None) -> Iterator[Path]:
    """Shows a compressed folder or an archive as its original, read-only, and gives the folder that shows it.

    `at` is an empty or missing folder; by default a temporary one. The mount goes when the block or this
    process ends. Files that are open or mapped by then, as a loaded model's may be, can still be read.
    """
    if sys.platform != "linux":
        raise FileError(errno.ENOSYS, "mounting works only on Linux; use hansa.open or decompress_path here")
    options = [f"--threads={get_num_threads()}".encode(), f"--while={os.getpid()}".encode()]
    options += [b"--base=" + _argument(each) for each in chain_of(base)]
    source, owner = _argument(path), os.getpid()
    folder = _argument(tempfile.mkdtemp(prefix="hansa-") if at is None else at)
    try:
        _run("mount", source, folder, *options)
        try:
            yield Path(os.fsdecode(folder))
        finally:
            if os.getpid() == owner:
                _unmount(folder)
    finally:
        if at is None and os.getpid() == owner:
            with contextlib.suppress(OSError):
                os.rmdir(folder)

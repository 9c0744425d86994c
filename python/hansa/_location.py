"""A file in one of fsspec's file systems."""

import importlib
import os
import re
import weakref
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from hansa._errors import ArgumentError, UnsupportedError
from hansa._system import at_fork
from hansa._urls import Discretion, is_url, public_name

StorageOptions = Mapping[str, Any]

# A forked child shares its parent's sockets and their poller. If it let go of a file system, that would close
# them for the parent too. So each fork holds on to those in use, and only the parent lets go.
_in_use: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
_held_for_forks: list[list[Any]] = []
at_fork(
    before=lambda: _held_for_forks.append([each() for each in _in_use.valuerefs()]),
    after_in_parent=_held_for_forks.pop,
)


def _import_fsspec() -> Any:
    try:
        fsspec = importlib.import_module("fsspec")
    except ImportError:
        raise UnsupportedError(
            "a URL needs fsspec: pip install fsspec, with aiohttp for http and https, or s3fs for s3"
        ) from None
    importlib.import_module("hansa.filesystem")
    return fsspec


def _resolve(url: str, options: StorageOptions) -> tuple[Any, str]:
    fsspec = _import_fsspec()
    for protocol in re.findall(r"(?:^|::)([\w+-]+)(?=://)", url):
        if protocol not in fsspec.available_protocols() and protocol not in fsspec.registry:
            raise ArgumentError(f"fsspec knows no protocol called {protocol!r}")
    # fsspec changes the dictionaries of a chain's links.
    own = {name: dict(value) if type(value) is dict else value for name, value in options.items()}
    system, path = fsspec.core.url_to_fs(url, **own)
    return system, path


def _beside(path: str, relative: str) -> str | None:
    """It never leaves the first folder, which is a bucket or the root."""
    folders, names = path.split("/")[:-1], relative.split("/")
    climbs = names.count("..")
    if climbs and climbs >= len(folders):
        return None
    return "/".join([*folders[: len(folders) - climbs], *names[climbs:]])


class Location:
    def __init__(self, system: Any, path: str, discretion: Discretion) -> None:
        self.path, self.discretion = path, discretion
        self._adopt(system)

    def _adopt(self, system: Any) -> None:
        self._system, self._process = system, os.getpid()
        _in_use[id(system)] = system

    @classmethod
    def of_url(cls, url: str, options: StorageOptions | None) -> "Location":
        if not isinstance(options, Mapping | None):
            raise ArgumentError(f"storage_options must be a mapping, not {type(options).__name__}")
        discretion = Discretion(url, options)
        return cls(*discretion.run(_resolve, url, options or {}), discretion)

    @classmethod
    def within(cls, system: Any, path: str) -> "Location":
        return cls(system, path, Discretion(system.unstrip_protocol(path), system.storage_options))

    @property
    def system(self) -> Any:
        """A forked child needs connections of its own."""
        old = self._system
        if self._process != os.getpid():
            self._adopt(type(old)(*old.storage_args, **old.storage_options))
        return self._system

    def has_protocol(self, *protocols: str) -> bool:
        own = self._system.protocol
        return not set(protocols).isdisjoint([own] if isinstance(own, str) else own)

    def _moved(self, move: Callable[[str], str | None]) -> "Location | None":
        """It keeps its query, which may sign the whole folder."""
        if self.has_protocol("http"):
            parts = urlsplit(self.path)
            inner = move(parts.path)
            path = inner and parts._replace(path=inner).geturl()
        else:
            path = move(self.path)
        if path is None:
            return None
        return Location(self.system, path, self.discretion.renamed(self.system.unstrip_protocol(path)))

    def with_suffix(self, suffix: str) -> "Location":
        return self._moved(lambda path: path + suffix) or self

    def inside(self, name: str) -> "Location":
        return self._moved(lambda path: f"{path.rstrip('/')}/{name}") or self

    def neighbour(self, relative: str) -> "Location | None":
        escaped = quote(relative, errors="surrogateescape") if self.has_protocol("http") else relative
        return self._moved(lambda path: _beside(path, escaped))


def options_for_base(file: object, base: object, options: StorageOptions | None) -> StorageOptions | None:
    """What was meant for the file's server must not be sent to another."""

    def service(url: str) -> list[str]:
        return re.findall(r"https?://[^/?#]*|[\w+-]+:(?=//|:)", public_name(url))

    is_for_another = is_url(file) and is_url(base) and service(file) not in (["file:"], service(base))
    return None if is_for_another else options

"""A repository of the Hugging Face Hub, as a folder of its cache that is filled as files are needed."""

import glob
import importlib
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hansa._errors import DataError, MissingFileError

SUFFIX = ".hansa"
_COMMIT = re.compile("[0-9a-f]{40}")


def could_be_repository(name: object) -> bool:
    return (
        isinstance(name, str)
        and re.fullmatch(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", name, re.ASCII) is not None
        and not os.path.exists(name)
    )


def says_no_repository(error: BaseException | None, name: str) -> bool:
    """The libraries wrap the errors of huggingface_hub in their own."""
    for _ in range(16):
        if error is None:
            break
        if type(error).__name__ in ("RepositoryNotFoundError", "HFValidationError"):
            return name in str(error)
        error = error.__cause__ or error.__context__
    return False


class HubOptions(NamedTuple):
    revision: str | None
    cache_dir: str | None
    token: str | bool | None
    local_files_only: bool
    force_download: bool

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "HubOptions":
        cache = arguments.get("cache_dir") or arguments.get("cache_folder")
        return cls(
            arguments.get("revision"),
            cache and os.fspath(cache),
            arguments.get("token", arguments.get("use_auth_token")),
            bool(arguments.get("local_files_only")),
            bool(arguments.get("force_download")),
        )


class Repository:
    """One commit. `folder` is its snapshot, or "" if neither the Hub nor the cache knows the revision."""

    def __init__(self, name: str, options: HubOptions) -> None:
        self._hub = importlib.import_module("huggingface_hub")
        self._name, self._options = name, options
        constants = importlib.import_module("huggingface_hub.constants")
        self._cache = os.path.realpath(os.path.expanduser(options.cache_dir or constants.HF_HUB_CACHE))
        storage = os.path.join(self._cache, "models--" + name.replace("/", "--"))
        # A revision that the library has resolved knows the commit that the config came from.
        revision = getattr(options.revision, "resolved", options.revision) or "main"
        commit, names = (
            ("", []) if options.local_files_only or constants.HF_HUB_OFFLINE else self._ask(revision)
        )
        commit = commit or _cached_commit(storage, revision)
        is_known = _COMMIT.fullmatch(commit)
        self.folder = os.path.realpath(os.path.join(storage, "snapshots", commit)) if is_known else ""
        self._listed = {os.path.join(self.folder, *name.split("/")) for name in names if _stays_inside(name)}
        self.absent = {path for path in self._listed if options.force_download or not self._is_cached(path)}

    def _ask(self, revision: str) -> tuple[str, list[str]]:
        try:
            info = self._hub.model_info(self._name, revision=revision, token=self._options.token)
        except Exception as error:
            # The libraries too go on with the cache, whatever kept them from the Hub.
            warnings.warn(
                f"cannot list {self._name!r}, so archives are looked for only in the cache: {error}",
                stacklevel=1,
            )
            return "", []
        return info.sha or "", [each.rfilename for each in info.siblings or ()]

    def _is_cached(self, path: str) -> bool:
        """In a cache that has been compressed, an archive stands for a plain file of the repository."""
        return os.path.exists(path) or (path + SUFFIX not in self._listed and os.path.exists(path + SUFFIX))

    def holds(self, path: str) -> bool:
        return bool(self.folder) and (os.path.abspath(path) + os.sep).startswith(self.folder + os.sep)

    def names_in(self, folder: str) -> set[str]:
        """Whether they have been fetched or not."""
        if not self.holds(folder):
            return set()
        listed = {os.path.basename(path) for path in self._listed if os.path.dirname(path) == folder}
        return listed.union(os.listdir(folder) if os.path.isdir(folder) else ())

    def has_archives_in(self, folder: str) -> bool:
        return any(name.endswith(SUFFIX) for name in self.names_in(folder))

    def fetch(self, paths: Iterable[str]) -> None:
        """Passes over those that are not absent."""
        wanted = sorted(self.absent.intersection(paths))
        if not wanted:
            return
        folder = self._hub.snapshot_download(
            self._name,
            revision=self._options.revision,
            cache_dir=self._cache,
            token=self._options.token,
            force_download=self._options.force_download,
            allow_patterns=[
                glob.escape(os.path.relpath(path, self.folder).replace(os.sep, "/")) for path in wanted
            ],
        )
        if os.path.realpath(folder) != self.folder:
            raise DataError(f"{self._name!r} got a new commit while it was being loaded; load it again")
        for path in wanted:
            if not os.path.exists(path):
                name = os.path.relpath(path, self.folder)
                raise MissingFileError(f"{self._name!r} lists {name!r}, but that could not be downloaded")
        self.absent.difference_update(wanted)


def _stays_inside(name: str) -> bool:
    """On Windows a part may also hold a backslash or a drive."""
    return all(part not in ("", ".", "..") and os.path.basename(part) == part for part in name.split("/"))


def _cached_commit(storage: str, revision: str) -> str:
    if _COMMIT.fullmatch(revision):
        return revision
    try:
        with open(os.path.join(storage, "refs", revision), encoding="ascii", errors="replace") as file:
            return file.read(64).strip()
    except OSError:
        return ""

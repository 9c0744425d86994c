"""URLs, and keeping the credentials in them out of messages."""

import errno
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeGuard, TypeVar
from urllib.parse import unquote

from hansa._brief import cut
from hansa._errors import Error, FileError, OutOfMemoryError, UnsupportedError, at_file

_Result = TypeVar("_Result")

_SCHEME = r"[A-Za-z][A-Za-z0-9+_-]{0,31}"
_URL_START = re.compile(rf"(?:{_SCHEME}::[^:]{{0,4096}}?(?:::)?)?{_SCHEME}://|hansa::")
_HOST = re.compile(r"(?:\[[^\]]*\]|[^:]*)(?::\d*)?")
_SECRET_OPTION = re.compile("key|secret|token|pass|auth|credential|cookie|connection_string", re.IGNORECASE)
# Hiding a shorter text would only garble the message.
_SHORTEST_SECRET = 4

_ERRNO_OF = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES, TimeoutError: errno.ETIMEDOUT}


def is_url(file: object) -> TypeGuard[str]:
    """Only a string can be one, so a `Path` is always local."""
    return isinstance(file, str) and _URL_START.match(file) is not None


def _take_apart(url: str) -> tuple[str, list[str]]:
    """Returns what may be shown, and the parts that may not."""
    links, hidden = [], []
    for link in re.split(rf"::(?={_SCHEME}://)", url):
        scheme, separator, rest = link.partition("://")
        authority = re.split("[/?#]", rest, maxsplit=1)[0]
        # A password may hold an unescaped slash, and then what comes before that is no host.
        user = (authority if _HOST.fullmatch(authority.rpartition("@")[2]) else rest).rpartition("@")[0]
        place, *query = re.split("[?#]", rest[len(user) + bool(user) :], maxsplit=1)
        links.append(scheme + separator + place)
        hidden += [user, *user.split(":", 1), *re.split("[/?#@]", user.partition(":")[2]), *query]
        hidden += [pair.partition("=")[2] for each in query for pair in each.split("&")]
    return "::".join(links), hidden


def public_name(url: str) -> str:
    """The URL without its user, password, query and fragment."""
    return cut(_take_apart(url)[0], 400)


def _secret_options(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secret_options(value)
        elif isinstance(value, str) and _SECRET_OPTION.search(str(name)):
            yield value


class Discretion:
    """Runs other libraries' code on one file. Their errors quote URLs, so none of them gets out."""

    def __init__(self, url: str, options: Mapping[str, Any] | None = None) -> None:
        self.name = public_name(url)
        given = [*_take_apart(url)[1], *_secret_options(options or {})]
        forms = {form for each in given for form in (each, unquote(each)) if len(form) >= _SHORTEST_SECRET}
        self._secrets = sorted(forms, key=len, reverse=True)

    def renamed(self, url: str) -> "Discretion":
        other = Discretion(url)
        other._secrets = self._secrets
        return other

    def _cleaned(self, text: str) -> str:
        text = re.sub(rf"{_SCHEME}://[^\s'\"<>]+", lambda found: public_name(found[0]), text[:4096])
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return cut(" ".join(text.split()), 300)

    def _own_error(self, error: Exception) -> Error:
        if isinstance(error, Error):
            return type(error)(*error.args) if not error._names_its_file else error
        if isinstance(error, MemoryError):
            return OutOfMemoryError("out of memory")
        if isinstance(error, ImportError):
            return UnsupportedError(f"this kind of URL needs another package: {self._cleaned(str(error))}")
        number = next((code for kind, code in _ERRNO_OF.items() if isinstance(error, kind)), None)
        if number == errno.ENOENT:
            return FileError(number, "No such file or directory")
        if isinstance(error, OSError) and isinstance(error.errno, int) and error.errno > 0:
            number = number or error.errno
        text = self._cleaned(str(error))
        return FileError(number or errno.EIO, type(error).__name__ + (f": {text}" if text else ""))

    def run(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        try:
            return work(*arguments)
        except Exception as error:
            failure = at_file(self._own_error(error), self.name)
        # Only outside the handler does an exception get no context.
        raise failure

"""Ranges over HTTP and from S3, through the clients that fsspec has set up.

fsspec's own calls hide a response's headers. Those tell the file's size with no further request, whether the
range was honoured, and whether the file is still the same.
"""

import asyncio
import contextlib
import errno
import http.client
import importlib
import re
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import IO, Any, NamedTuple, TypeVar

from hansa._errors import FileError
from hansa._location import Location
from hansa._stores import (
    ARCHIVE_MAGIC,
    HEAD_SIZE,
    REQUESTS_AT_ONCE,
    TAIL_SIZE,
    Bytes,
    Store,
    SystemFileStore,
    changed,
)

_Result = TypeVar("_Result")

# In seconds.
_PAUSES_BEFORE_RETRIES = (0.1, 0.3, 0.9)
_LONGEST_SILENCE = 30

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_ERRNO_OF_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}


class _PassingFailure(Exception):
    """The same request may well succeed later. Its argument is what to raise if it does not."""


class _PastTheEnd(Exception):
    """The file has no such range."""


class _Response(NamedTuple):
    content_range: str | None  # None if it holds the whole file
    length: int | None
    version: object
    is_version_exact: bool
    read: Callable[[], Awaitable[bytes]]

    def extent(self) -> tuple[int, int | None, int | None]:
        """Where it starts and ends, and the file's size."""
        if self.content_range is None:
            return 0, self.length, self.length
        found = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+|\*)", self.content_range.strip())
        if not found:
            raise FileError(errno.EPROTO, "the server sent a part of the file without saying which")
        return int(found[1]), int(found[2]) + 1, None if found[3] == "*" else int(found[3])

    async def parts(self) -> AsyncIterator[bytes]:
        try:
            while part := await self.read():
                yield part
        except Exception:
            raise _cut_short() from None

    async def take(self, start: int, end: int) -> bytearray:
        """Whatever comes before the range is passed over, and what comes after it is not read."""
        position, own_end, _ = self.extent()
        if position > start:
            raise FileError(errno.EPROTO, "the server sent another range than was asked for")
        data = bytearray()
        async for part in self.parts():
            data += memoryview(part)[max(start - position, 0) : max(end - position, 0)]
            position += len(part)
            # A response that is read to its end leaves its connection fit for the next.
            if position >= end and (own_end != end or position > end):
                break
        if position < min(end, own_end or end):
            raise _cut_short()
        return data


def _cut_short() -> _PassingFailure:
    return _PassingFailure(
        FileError(errno.EIO, "the connection was lost before the whole response had come; try again")
    )


def _check_status(status: int) -> None:
    if status == 416:
        raise _PastTheEnd
    if status not in (200, 206):
        text = f"the server answered {status} {http.client.responses.get(status, '')}".rstrip()
        if status in (401, 403):
            text += "; check the URL, and give any credentials in storage_options"
        error = FileError(_ERRNO_OF_STATUS.get(status, errno.EIO), text)
        raise _PassingFailure(error) if status in _PASSING_STATUSES else error


@contextlib.asynccontextmanager
async def _ask_server(system: Any, url: str, byte_range: str | None) -> AsyncIterator[_Response]:
    aiohttp = importlib.import_module("aiohttp")
    options = dict(system.kwargs)
    options["headers"] = {**options.get("headers", {}), "Accept-Encoding": "identity"}
    if byte_range:
        options["headers"]["Range"] = byte_range
    if "timeout" not in system.client_kwargs:
        # aiohttp's default limits the whole transfer instead, which a long download may pass.
        silence = aiohttp.ClientTimeout(sock_connect=_LONGEST_SILENCE, sock_read=_LONGEST_SILENCE)
        options.setdefault("timeout", silence)
    session = await system.set_session()
    try:
        response = await session.get(system.encode_url(url), **options)
    except (aiohttp.ClientConnectionError, asyncio.TimeoutError) as error:
        raise _PassingFailure(error) from None
    async with response:
        _check_status(response.status)
        headers = response.headers
        if headers.get("Content-Encoding", "identity") != "identity":
            raise FileError(
                errno.EPROTO, "the server encodes the file, so its ranges cannot be read; download it first"
            )
        tag, modified = headers.get("ETag"), headers.get("Last-Modified")
        yield _Response(
            headers.get("Content-Range", "") if response.status == 206 else None,
            response.content_length,
            tag or modified,
            # A file may change again within the second of its last change.
            bool(tag) or modified not in (None, headers.get("Date")),
            response.content.readany,
        )


@contextlib.asynccontextmanager
async def _ask_s3(system: Any, path: str, byte_range: str | None) -> AsyncIterator[_Response]:
    bucket, key, version = system.split_path(path)
    if not key:
        raise FileError(errno.EISDIR, "this is a bucket, not a file; add the file's path to the URL")
    request = {"Bucket": bucket, "Key": key, "VersionId": version, "Range": byte_range, **system.req_kw}
    try:
        response = await system._call_s3(
            "get_object", **{name: each for name, each in request.items() if each}
        )
    except OSError as error:
        details = getattr(error.__cause__, "response", None) or {}
        if details.get("ResponseMetadata", {}).get("HTTPStatusCode") == 416:
            raise _PastTheEnd from None
        raise
    with contextlib.closing(response["Body"]) as body:
        tag = response.get("ETag")
        length = response["ContentLength"]
        yield _Response(response.get("ContentRange"), length, tag, bool(tag), lambda: body.read(1 << 20))


async def _persist(attempt: Callable[[], Awaitable[_Result]]) -> _Result:
    pauses = list(_PAUSES_BEFORE_RETRIES)
    while True:
        try:
            return await attempt()
        except _PassingFailure as failure:
            if not pauses:
                raise failure.args[0] from None
        await asyncio.sleep(pauses.pop(0))


async def _download(response: _Response) -> Store:
    copy: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        async for part in response.parts():
            copy.write(part)
        if response.length not in (None, copy.tell()):
            raise _cut_short()
        return SystemFileStore(copy, is_own=True)
    except BaseException:
        copy.close()
        raise


class _RangeStore(Store):
    requests_ahead = REQUESTS_AT_ONCE

    def __init__(self, location: Location) -> None:
        self._location = location
        self._version: object = None
        self._fetched: list[tuple[int, Bytes]] = []

    def _ask(self, byte_range: str | None) -> contextlib.AbstractAsyncContextManager[_Response]:
        ask = _ask_server if self._location.has_protocol("http") else _ask_s3
        return ask(self._location.system, self._location.path, byte_range)

    def complete(self, work: Callable[[], Coroutine[Any, Any, _Result]]) -> _Result:
        loop = self._location.system.loop
        outcome = asyncio.run_coroutine_threadsafe(work(), loop)
        try:
            return outcome.result()
        finally:
            # After Ctrl-C.
            outcome.cancel()

    async def _read_tail(self) -> tuple[object, int | None, int, Bytes] | None:
        """It only saves a round trip, and some servers do not count from the end."""
        with contextlib.suppress(Exception):
            async with self._ask(f"bytes=-{TAIL_SIZE}") as response:
                start, end, size = response.extent()
                if response.content_range and end and end - start <= TAIL_SIZE:
                    return response.version, size, start, await response.take(start, end)
        return None

    async def _read_head(self) -> Store:
        with contextlib.suppress(_PastTheEnd):
            async with self._ask(f"bytes=0-{HEAD_SIZE - 1}") as response:
                if response.content_range is None:
                    return await _download(response)
                size = response.extent()[2]
                head = await response.take(0, min(HEAD_SIZE, size or 0))
            # Nothing would show that the ranges of a plain file came from two versions.
            if size and (response.is_version_exact or head.startswith(ARCHIVE_MAGIC) or len(head) == size):
                self.size, self._version, self._fetched = size, response.version, [(0, head)]
                return self
        async with self._ask(None) as response:
            return await _download(response)

    async def open(self) -> Store:
        """Returns this, or a copy of the whole file if its ranges cannot be relied on."""
        coming = asyncio.ensure_future(self._read_tail())
        try:
            store = await _persist(self._read_head)
            tail = await coming if store is self else None
        finally:
            coming.cancel()
        if tail and tail[:2] == (self._version, self.size):
            self._fetched.append(tail[2:])
        return store

    def take_fetched(self) -> list[tuple[int, Bytes]]:
        fetched, self._fetched = self._fetched, []
        return fetched

    async def _read_range(self, start: int, end: int) -> bytearray:
        try:
            async with self._ask(f"bytes={start}-{end - 1}") as response:
                if response.version != self._version or response.extent()[2] not in (self.size, None):
                    raise changed()
                data = await response.take(start, end)
        except _PastTheEnd:
            raise changed() from None
        if not data:
            raise FileError(errno.EPROTO, "the server sent another range than was asked for")
        return data

    async def _read_all_of(self, start: int, end: int) -> Bytes:
        """A server may give less of a range than was asked for."""
        data = await _persist(lambda: self._read_range(start, end))
        while len(data) < end - start:
            data += await _persist(lambda: self._read_range(start + len(data), end))  # noqa: B023
        return data

    def fetch(self, start: int, end: int) -> Bytes:
        return self.complete(lambda: self._read_all_of(start, end))


def open_over_http(location: Location) -> Store:
    store = _RangeStore(location)
    return store.complete(store.open)

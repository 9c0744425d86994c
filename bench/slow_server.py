"""Serves ranges of a folder's files on this machine, as a distant server would. It prints its port."""

import contextlib
import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DELAY = 0.05
BYTES_PER_SECOND = 200e6
_STEP = 256 << 10
# A thread that wakes a little late must not cost the line that time.
_SLACK = 0.005


class Line:
    """All connections share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = 0.0
        self.requests = self.bytes_sent = 0

    def begin_request(self) -> None:
        with self._lock:
            self.requests += 1
        time.sleep(DELAY)

    def wait_to_send(self, size: int) -> None:
        with self._lock:
            self.bytes_sent += size
            self._free_at = due = max(self._free_at, time.monotonic() - _SLACK) + size / BYTES_PER_SECOND
        time.sleep(max(due - time.monotonic(), 0))


line = Line()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass

    def begin_response(self, status: int, size: int, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content_Length": str(size), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def do_GET(self) -> None:
        """The path / gives the counts of requests and bytes so far."""
        if self.path == "/":
            counts = json.dumps([line.requests, line.bytes_sent]).encode()
            self.begin_response(200, len(counts))
            self.wfile.write(counts)
            return
        line.begin_request()
        path = Path(sys.argv[1], Path(self.path).name)
        size = path.stat().st_size
        start, end = 0, size
        if asked := re.fullmatch(r"bytes=(\d*)-(\d+)", self.headers.get("Range", "")):
            last = int(asked[2])
            start, end = (int(asked[1]), min(last + 1, size)) if asked[1] else (max(size - last, 0), size)
            self.begin_response(206, end - start, ETag='"1"', Content_Range=f"bytes {start}-{end - 1}/{size}")
        else:
            self.begin_response(200, size)
        with path.open("rb") as file, contextlib.suppress(ConnectionError):
            for offset in range(start, end, _STEP):
                line.wait_to_send(min(_STEP, end - offset))
                self.connection.sendfile(file, offset, min(_STEP, end - offset))


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()

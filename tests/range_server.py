"""An HTTP server on this machine that serves ranges of files in memory, and misbehaves when asked to."""

import contextlib
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def answer(self, status, headers, body=b"", sent=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with self.server.lock:
            self.server.bytes_sent += len(body[:sent])
        self.wfile.write(body[:sent])
        self.close_connection = sent is not None

    def chosen_range(self, size):
        server, found = self.server, re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not found or not server.takes_ranges or not (found[1] or server.counts_from_end):
            return None
        if not found[1]:
            return max(size - int(found[2]), 0), size
        return int(found[1]), min(int(found[2]) + 1, size, int(found[1]) + server.longest_range)

    def do_GET(self):
        server, name = self.server, unquote(urlsplit(self.path).path)[1:]
        with server.lock:
            server.requests.append((self.path, dict(self.headers)))
        fault = server.fault(self)
        if isinstance(fault, int) or name not in server.files:
            return self.answer(fault or 404, {"Location": server.redirect} if fault == 302 else {})
        content, tag = server.files[name]
        headers = {"ETag": tag} if server.has_tags else {}
        chosen = self.chosen_range(len(content))
        if chosen and chosen[0] >= len(content):
            return self.answer(416, headers)
        if chosen:
            headers["Content-Range"] = f"bytes {chosen[0]}-{chosen[1] - 1}/{len(content)}"
        body = content[slice(*chosen or [None])]
        self.answer(206 if chosen else 200, headers, body, len(body) // 2 if fault == "drop" else None)


class RangeServer(ThreadingHTTPServer):
    """`fault(request)` may wait, and may give a status to answer with, or "drop" to send half a response."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.files, self.lock = {}, threading.Lock()
        self.takes_ranges = self.counts_from_end = self.has_tags = True
        self.longest_range = 1 << 62
        self.redirect = None
        self.fault = lambda request: None
        self.forget_requests()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)

    def forget_requests(self):
        self.requests, self.bytes_sent = [], 0

    def put(self, name, content, tag=None):
        """Returns its URL. The content need only have a length, and give slices."""
        self.files[name] = content, f'"{tag or zlib.crc32(content)}"'
        return f"http://{self.address}/{name}"

    def put_folder(self, folder, name):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{name}/{path.relative_to(folder)}", path.read_bytes())
        return f"http://{self.address}/{name}"

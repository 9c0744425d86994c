"""A Hugging Face Hub on 127.0.0.1, which serves folders as repositories."""

import contextlib
import hashlib
import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

_ROUTES = [
    re.compile(
        r"/api/models/(?P<name>[^/]+/[^/]+)(/(?P<kind>revision|tree)/(?P<revision>[^/]+))?(?P<file>/.+)?"
    ),
    re.compile(r"/(?P<name>[^/]+/[^/]+)/(?P<kind>resolve)/(?P<revision>[^/]+)/(?P<file>.+)"),
]


def _digest(content):
    return hashlib.sha1(content).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.tokens = {}, {}
        self.requests, self.downloads = [], []
        self.forbidden = set()

    def push(self, name, folder, revision="main", token=None):
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        commit = _digest(b"".join(file.encode() + content for file, content in files.items()))
        self.commits[name, revision] = self.commits[name, commit] = commit, files
        self.tokens[name] = token

    def take_downloaded_weights(self):
        names = sorted(name for name in self.downloads if name.endswith((".hansa", ".safetensors", ".bin")))
        self.downloads.clear()
        return names


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, content=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.requests.append(path)
        found = next(filter(None, (route.fullmatch(path) for route in _ROUTES)), None)
        name = found and found["name"]
        token = hub.tokens.get(name)
        if name not in hub.tokens or (token and self.headers["Authorization"] != f"Bearer {token}"):
            return self.answer(404, headers={"X-Error-Code": "RepoNotFound"})
        commit, files = hub.commits.get((name, unquote(found["revision"] or "main")), (None, None))
        if not commit:
            return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if found["kind"] == "resolve":
            return self.send_file(commit, files, unquote(found["file"]))
        if found["file"]:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound"})
        tree = [{"type": "file", "path": at, "size": len(it), "oid": _digest(it)} for at, it in files.items()]
        info = {"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
        return self.answer(200, json.dumps(tree if found["kind"] == "tree" else info).encode())

    do_HEAD = do_GET

    def send_file(self, commit, files, file):
        if file not in files:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        if file in self.server.forbidden:
            return self.answer(403)
        if self.command == "GET":
            self.server.downloads.append(file)
        return self.answer(200, files[file], {"X-Repo-Commit": commit, "ETag": f'"{_digest(files[file])}"'})


@contextlib.contextmanager
def serving_hub():
    """Every request of huggingface_hub goes to it, whatever endpoint the libraries have noted."""
    from huggingface_hub import get_session, set_client_factory
    from huggingface_hub.utils._http import default_client_factory, hf_request_event_hook

    httpx = sys.modules[type(get_session()).__module__.partition(".")[0]]

    class Transport(httpx.HTTPTransport):
        def handle_request(self, request):
            url = request.url.copy_with(scheme="http", host="127.0.0.1", port=hub.server_port)
            return super().handle_request(httpx.Request(request.method, url, headers=request.headers))

    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        hooks = {"request": [hf_request_event_hook]}
        set_client_factory(lambda: httpx.Client(transport=Transport(verify=False), event_hooks=hooks))
        try:
            yield hub
        finally:
            set_client_factory(default_client_factory)
            hub.shutdown()

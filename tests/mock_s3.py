"""S3 as moto imitates it."""

import contextlib
import os
import threading

import fsspec
import pytest
from moto.server import create_backend_app
from werkzeug.serving import make_server

SECRET = "not-a-real-secret"


class S3:
    """moto on this machine, with a record of the requests."""

    def __init__(self):
        self.requests, self.is_forbidden = [], False
        self._moto = create_backend_app("s3")
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.options = {
            "key": "tester",
            "secret": SECRET,
            "endpoint_url": f"http://127.0.0.1:{self.server.port}",
            "client_kwargs": {"region_name": "eu-west-1"},
            "default_block_size": 5 << 20,
        }

    def _answer(self, request, respond):
        self.requests.append(request["REQUEST_METHOD"])
        if not self.is_forbidden:
            return self._moto(request, respond)
        respond("403 Forbidden", [])
        return [f"<Error><Code>AccessDenied</Code><Message>Denied to {SECRET}</Message></Error>".encode()]


@contextlib.contextmanager
def serving_s3():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.delenv("AWS_PROFILE", raising=False)
        for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE":
            patch.setenv(name, os.devnull)
        service = S3()
        threading.Thread(target=service.server.serve_forever, args=(0.01,), daemon=True).start()
        fsspec.filesystem("s3", **service.options).makedirs("bucket", exist_ok=True)
        yield service
        service.server.shutdown()

"""The table of loading from a distant server, which slow_server.py imitates."""

import contextlib
import http.client
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import hansa
from models import MODELS
from rounds import Call, Table

ROUNDS = 5


@contextlib.contextmanager
def serving(folder: str) -> Iterator[str]:
    command = [sys.executable, str(Path(__file__).with_name("slow_server.py")), folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield f"127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def download(address: str, name: str) -> memoryview:
    """One request, read straight into new memory."""
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request("GET", f"/{name}")
        response = connection.getresponse()
        content = np.empty(response.length or 0, np.uint8).data
        if response.readinto(content) != len(content):
            raise SystemExit("the download was cut short")
        return content


def costs(address: str, call: Call) -> tuple[float, int, int]:
    """Seconds, requests and bytes."""
    before = json.loads(bytes(download(address, "")))
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    after = json.loads(bytes(download(address, "")))
    return seconds, after[0] - before[0], after[1] - before[1]


def one_row(url: str) -> object:
    with hansa.safe_open(url) as file:
        return file.get_slice("weight")[4, 12_345]


def remote_table(build: Path) -> Table:
    yield ["what is read", "archive", "requests", "fetched", "time", "the plain file", "plain / Hansa"]
    hansa.set_num_threads(2)
    model = MODELS[0]
    matrix = model.weights()[: 1 << 27].reshape(-1, 4096)
    large = {"weight": np.broadcast_to(matrix, (6, *matrix.shape))}
    with tempfile.TemporaryDirectory(dir=build) as folder, serving(folder) as address:
        Path(folder, "small").symlink_to(model.path)
        hansa.compress_path(model.path, Path(folder, "small.hansa"))
        hansa.save_file(large, Path(folder, "large"), compress=False)
        hansa.save_file(large, Path(folder, "large.hansa"))
        url = f"http://{address}/{{}}.hansa".format
        loaded = hansa.load_file(url("small"))
        if any(
            loaded[name].tobytes() != each.tobytes() for name, each in hansa.load_file(model.path).items()
        ):
            raise SystemExit("the remote archive did not restore its input")
        cases: list[tuple[str, str, list[Call]]] = [("one row", "large", [partial(one_row, url("large"))])]
        for title, name in (f"all of {model.name}", "small"), ("all of it six times over", "large"):
            cases.append(
                (title, name, [partial(hansa.load_file, url(name)), partial(download, address, name)])
            )
        for title, name, calls in cases:
            rounds = [[costs(address, call) for call in calls] for _ in range(ROUNDS)]
            ours, *plain = (statistics.median(each[i][0] for each in rounds) for i in range(len(calls)))
            _, requests, size = rounds[-1][0]
            yield [
                title,
                f"{Path(folder, f'{name}.hansa').stat().st_size / 1e6:.0f} MB",
                str(requests),
                f"{size / 1e6:.2f} MB",
                f"{ours:.2f} s",
                *((f"{plain[0]:.2f} s", f"{plain[0] / ours:.2f}") if plain else ("", "")),
            ]

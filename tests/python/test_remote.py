"""Reading over HTTP."""

import errno
import io
import json
import mmap
import os
import pickle
import signal
import sys
import threading
import traceback
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import fsspec
import numpy as np
import onnx
import pytest

import hansa
import hansa.filesystem
import hansa.numpy
from helpers import header_of, stepped, uneven_weights, weights, with_length
from range_server import RangeServer

PASSWORD, SIGNATURE = "open/sesame", "f00dfeedbeef"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("hansa._http._PAUSES_BEFORE_RETRIES", (0, 0, 0))
    with RangeServer() as started:
        yield started


@cache
def tensors(seed=0):
    return {f"layer.{i}": weights((1000, 500), np.float32, seed + i) for i in range(4)}


@cache
def stored(compress=True, seed=0):
    return hansa.numpy.save(tensors(seed), {"step": "1"}, compress=compress)


def assert_same(loaded, expected):
    assert loaded.keys() == expected.keys()
    assert all(loaded[name].tobytes() == expected[name].tobytes() for name in expected)


def is_in_the_middle(request):
    start = request.headers.get("Range", "bytes=0").removeprefix("bytes=").partition("-")[0]
    return start not in ("", "0")


either_form = pytest.mark.parametrize("compress", [True, False])


@either_form
def test_a_whole_model_is_fetched_once_in_few_requests(server, compress):
    assert_same(hansa.load_file(server.put("m", stored(compress))), tensors())
    assert server.bytes_sent == len(stored(compress))
    assert len(server.requests) <= 11


def test_several_ranges_are_on_their_way_at_once(server):
    together = threading.Barrier(4)
    waiting = iter(range(4))

    def wait_for_others(request):
        if is_in_the_middle(request) and next(waiting, None) is not None:
            together.wait(30)

    server.fault = wait_for_others
    assert_same(hansa.load_file(server.put("m", stored())), tensors())
    assert not together.broken


@either_form
def test_a_tensor_or_scattered_rows_cost_little_more_than_their_size(server, compress):
    with hansa.safe_open(server.put("m", stored(compress))) as file:
        assert file.metadata() == {"step": "1"}
        server.forget_requests()
        assert np.array_equal(file.get_tensor("layer.1"), tensors()["layer.1"])
        assert server.bytes_sent < len(stored(compress)) / 4 + 100_000
        server.forget_requests()
        assert np.array_equal(file.get_slice("layer.3")[::600], tensors()["layer.3"][::600])
        assert len(server.requests) == 2
        assert server.bytes_sent < 500_000


def test_one_row_of_a_gigabyte_and_all_of_it_in_bounded_memory(server, here):
    """Noise is the quickest to compress, and the dearest to fetch."""
    block = np.random.default_rng(0).integers(0, 256, (1000, 6001), np.uint8)
    rows = 167 * len(block)
    header = header_of({"w": ("U8", [rows, 6001], range(167 * block.size))})
    with hansa.open("big", "wb") as file:
        file.write(with_length(json.dumps(header).encode()))
        for _ in range(167):
            file.write(block)
    with open("big", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        os.remove("big")
        assert len(content) > 1e9
        url = server.put("big", content, tag="1")
        # The second lies across two chunks.
        for row in 100_000, 3000 * (256 << 10) // 6001:
            server.forget_requests()
            assert np.array_equal(hansa.safe_open(url).get_slice("w")[row], block[row % len(block)])
            assert len(server.requests) == 3
            assert server.bytes_sent < 750_000

        server.forget_requests()
        piece = bytearray(1 << 20)
        tracemalloc.start()
        try:
            with hansa.open(url) as original:
                for _ in range(200):
                    original.readinto(piece)
            # The server's copies count too.
            assert tracemalloc.get_traced_memory()[1] < 150 << 20
        finally:
            tracemalloc.stop()
        assert len(server.requests) < 150
        server.shutdown()
        server.files.clear()


def test_a_row_of_a_best_archive_and_of_a_tied_tensor(server):
    # Other threads may read a chunk before its hint is given.
    hansa.set_num_threads(1)
    values = uneven_weights((3000, 700))
    best = server.put("best", hansa.numpy.save({"w": values}, best=True))
    tied = server.put(
        "tied",
        hansa.numpy.save({"a": values, "m": weights(200_000), "w": values, "z": weights(200_000, seed=1)}),
    )
    for url in best, tied:
        server.forget_requests()
        assert hansa.safe_open(url).get_slice("w")[1872].tobytes() == values[1872].tobytes()
        assert len(server.requests) <= 4 + (url == tied)
    server.forget_requests()
    assert hansa.safe_open(tied).get_tensor("w").tobytes() == values.tobytes()
    assert len(server.requests) <= 9


@either_form
@pytest.mark.parametrize(
    "habit",
    [{"takes_ranges": False}, {"counts_from_end": False}, {"longest_range": 300_000}, {"has_tags": False}],
)
def test_a_server_with_other_habits(server, compress, habit):
    vars(server).update(habit)
    with hansa.safe_open(server.put("m", stored(compress))) as file:
        assert np.array_equal(file.get_slice("layer.2")[500], tensors()["layer.2"][500])
        assert_same(file.get_tensors(), tensors())
    assert len(server.requests) <= 2 or server.takes_ranges


def test_a_server_that_stops_taking_ranges(server):
    with hansa.safe_open(server.put("m", stored(False))) as file:
        server.takes_ranges = False
        assert np.array_equal(file.get_tensor("layer.2"), tensors()["layer.2"])


@either_form
@pytest.mark.parametrize("takes_ranges", [True, False])
@pytest.mark.parametrize("fault", ["drop", 503])
def test_a_passing_fault_is_retried(server, compress, takes_ranges, fault):
    seen = set()

    def fail_once(request):
        is_new = request.headers["Range"] not in seen
        seen.add(request.headers["Range"])
        return fault if is_new else None

    server.fault, server.takes_ranges = fail_once, takes_ranges
    assert_same(hansa.load_file(server.put("m", stored(compress))), tensors())


@pytest.mark.parametrize(
    ("fault", "number", "cause"),
    [
        ("drop", errno.EIO, "connection was lost"),
        (403, errno.EACCES, "403 Forbidden; check the URL, and give any credentials"),
        (404, errno.ENOENT, "404 Not Found"),
        (500, errno.EIO, "500 Internal"),
    ],
)
def test_a_lasting_fault_is_named_and_credentials_are_not(server, fault, number, cause):
    public = server.put("m", stored())
    url = public.replace("//", f"//alice:{PASSWORD.replace('/', '%2F')}@") + f"?X-Signature={SIGNATURE}"
    file, original = hansa.safe_open(url), hansa.open(url)
    assert server.requests[0][0] == f"/m?X-Signature={SIGNATURE}"
    assert server.requests[0][1]["Authorization"].startswith("Basic ")
    assert_discreet(repr(original), repr(original.raw), original.name)
    server.fault = lambda request: fault
    for call in file.get_tensors, original.read, lambda: hansa.load_file(url), lambda: hansa.open(url):
        with pytest.raises(hansa.FileError, match=cause) as raised:
            call()
        assert (raised.value.errno, raised.value.filename) == (number, public)
        assert isinstance(raised.value, FileNotFoundError) == (fault == 404)
        assert_discreet(*all_told(raised.value))
    server.fault = lambda request: None
    assert_same(file.get_tensors(), tensors())


def all_told(error):
    """Also what `from None` only hides."""
    yield "".join(traceback.format_exception(error))
    while error:
        yield from (repr(error), str(error), repr(vars(error)), repr(pickle.dumps(error)))
        error = error.__cause__ or error.__context__


def assert_discreet(*texts):
    assert [text for text in texts if "sesame" in text or SIGNATURE in text or "alice" in text] == []


def test_no_other_error_tells_credentials(server, here):
    server.put("page", b"<html>Sign in</html>")
    server.put("empty", b"")
    server.put("m", stored())
    with RangeServer() as gone:
        pass
    server.redirect = f"http://{gone.address}/m?token={SIGNATURE}"
    server.fault = lambda request: 302 if request.path.startswith("/moved") else None
    signed = f"http://alice:sesame@{server.address}/{{}}?sig={SIGNATURE}".format
    unescaped = signed("m").replace("sesame", PASSWORD)
    opened = fsspec.filesystem("http").open(signed("m"), size=10**7)
    calls = [
        lambda: hansa.load_file(signed("page")),
        lambda: hansa.load_file(signed("empty")),
        lambda: hansa.load_file(signed("moved")),
        lambda: hansa.load_file(signed("m").replace(server.address, gone.address)),
        lambda: hansa.load_file(unescaped),
        lambda: hansa.load_file(signed("m").replace("http", "unheard")),
        lambda: hansa.load_file(signed("m"), base=signed("absent")),
        lambda: hansa.safe_open(signed("m")).get_tensor("absent"),
        lambda: hansa.save_file({}, signed("m")),
        lambda: hansa.open(signed("m"), "wb"),
        lambda: hansa.info(signed("m")),
        lambda: hansa.compress_path(signed("m")),
        lambda: fsspec.filesystem("hansa", target_protocol="http").open(signed("absent")),
        lambda: (server.files.clear(), hansa.load_file(opened)),
    ]
    for call in calls:
        with pytest.raises(hansa.Error) as raised:
            call()
        assert_discreet(*all_told(raised.value))
        assert server.address in str(raised.value) or gone.address in str(raised.value)


def test_a_redirect_is_followed(server):
    server.redirect = server.put("m", stored())
    server.fault = lambda request: 302 if request.path == "/moved" else None
    assert_same(hansa.load_file(f"http://{server.address}/moved"), tensors())


@either_form
@pytest.mark.parametrize("has_tags", [True, False])
def test_a_file_that_is_replaced_is_never_mixed(server, compress, has_tags):
    server.has_tags = has_tags
    with hansa.safe_open(server.put("m", stored(compress))) as file:
        assert np.array_equal(file.get_tensor("layer.0"), tensors()["layer.0"])
        server.put("m", stored(compress, seed=9))
        if not compress and not has_tags:
            assert_same(file.get_tensors(), tensors())
            return
        with pytest.raises(hansa.FileError, match="changed while it was being read"):
            file.get_tensor("layer.2")
        server.put("m", b"short")
        with pytest.raises(hansa.FileError, match="changed while it was being read"):
            file.get_tensor("layer.2")


def test_a_base_by_its_url_gets_options_only_from_its_own_server(server, here):
    later = {name: stepped(values, 0.01) for name, values in tensors().items()}
    base, options = server.put("base", stored()), {"headers": {"X-Token": "t"}}
    hansa.save_file(later, "delta", base=base, storage_options=options)
    assert os.path.getsize("delta") < len(stored()) / 10
    assert_same(hansa.load_file("delta", base=io.BytesIO(stored(False))), later)
    content = Path("delta").read_bytes()
    assert_same(hansa.load_file(server.put("delta", content), base=base, storage_options=options), later)
    assert all("X-Token" in headers for _, headers in server.requests)
    with RangeServer() as other:
        url = other.put("delta", content)
        server.forget_requests()
        assert (
            hansa.open(url, base=base, storage_options=options).read()[-99:]
            == later["layer.3"].tobytes()[-99:]
        )
        assert not any("X-Token" in headers for _, headers in server.requests)
        with pytest.raises(hansa.WrongBaseError, match="'base'"):
            hansa.load_file(url)
        with pytest.raises(
            hansa.WrongBaseError, match="in the base: this archive holds only differences, and needs"
        ):
            hansa.load_file(url, base=url)


def test_an_archive_of_a_shared_folder_finds_its_lenders(server, here):
    Path("m/inner").mkdir(parents=True)
    for name in "m/a b.safetensors", "m/beside.safetensors", "m/inner/below.safetensors":
        hansa.save_file(tensors(), name)
    folder = server.put_folder(hansa.compress_path("m", share=True), "models/m")
    beside, below = (
        f"{folder}/beside.safetensors.hansa?sig=1",
        f"{folder}/inner/below.safetensors.hansa?sig=1",
    )
    assert len(server.files["models/m/beside.safetensors.hansa"][0]) < 10_000
    for url in beside, below:
        assert_same(hansa.load_file(url), tensors())
    assert all(path.endswith("?sig=1") for path, _ in server.requests)

    server.fault = lambda request: 403 if "a%20b" in request.path else None
    with pytest.raises(hansa.FileError, match=r"403.*models/m/a%20b\.safetensors\.hansa'"):
        hansa.load_file(beside)
    server.fault = lambda request: None
    del server.files["models/m/.hansa-manifest"]
    with pytest.raises(hansa.WrongBaseError, match=r"needs the file 'a b\.safetensors\.hansa'.*manifest"):
        hansa.load_file(below.replace("sig=1", "sig=2"))
    # A request of the call that failed may still be on its way.
    asked = [path for path, _ in server.requests if path.endswith("sig=2")]
    assert asked and not any("a%20b" in path for path in asked)
    del server.files["models/m/a b.safetensors.hansa"]
    with pytest.raises(hansa.WrongBaseError, match="which is missing"):
        hansa.open(beside)
    with pytest.raises(hansa.WrongBaseError, match="opened there by its path"):
        hansa.load_file(io.BytesIO(Path("m.hansa/beside.safetensors.hansa").read_bytes()))


def test_other_formats(server, here):
    Path("m").mkdir()
    initializers = [onnx.numpy_helper.from_array(values, name) for name, values in tensors().items()]
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], initializers))
    onnx.save(model, "m/model.onnx", save_as_external_data=True, location="model.onnx_data")
    np.savez("m/arrays.npz", **tensors())
    plain, small = server.put_folder(Path("m"), "m"), server.put_folder(hansa.compress_path("m"), "small")
    for name in "model.onnx", "arrays.npz":
        assert_same(hansa.load_file(f"{plain}/{name}"), tensors())
        assert_same(hansa.load_file(f"{small}/{name}.hansa"), tensors())
    with hansa.open(f"{small}/arrays.npz.hansa") as file:
        assert_same(dict(np.load(file)), tensors())


def test_threads_share_a_file(server, monkeypatch):
    monkeypatch.setattr("hansa._ranges._MOST_HELD", 1 << 20)
    with hansa.safe_open(server.put("m", stored(False))) as file, ThreadPoolExecutor(4) as pool:
        names = [*tensors()] * 3
        for name, values in zip(names, pool.map(file.get_tensor, names), strict=True):
            assert np.array_equal(values, tensors()[name])


@pytest.mark.parametrize("is_open", [True, False])
def test_ctrl_c_ends_the_wait_for_a_silent_server(server, is_open):
    url, is_over, is_first = server.put("m", stored()), threading.Event(), iter([True])
    file = hansa.safe_open(url)

    def stay_silent(request):
        if next(is_first, False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        is_over.wait(60)
        is_over.set()

    server.fault = stay_silent
    with pytest.raises(KeyboardInterrupt):
        file.get_tensors() if is_open else hansa.safe_open(url)
    assert not is_over.is_set()
    is_over.set()
    assert_same(file.get_tensors(), tensors())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_reads_while_its_parent_waits_for_the_same_range(server):
    file, has_asked, may_answer = (
        hansa.safe_open(server.put("m", stored())),
        threading.Event(),
        threading.Event(),
    )

    def hold_the_first(request):
        if not has_asked.is_set():
            has_asked.set()
            may_answer.wait(60)

    server.fault = hold_the_first
    with ThreadPoolExecutor(1) as pool:
        parents = pool.submit(file.get_tensor, "layer.1")
        has_asked.wait(60)
        if not (child := os.fork()):
            try:
                signal.alarm(50)
                os._exit(not np.array_equal(file.get_tensor("layer.1"), tensors()["layer.1"]))
            finally:
                os._exit(2)
        status = os.waitpid(child, 0)[1]
        may_answer.set()
        assert status == 0
        assert np.array_equal(parents.result(), tensors()["layer.1"])
    assert_same(file.get_tensors(), tensors())


def test_without_fsspec_the_message_says_what_to_install(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(hansa.UnsupportedError, match="pip install fsspec"):
        hansa.load_file(server.put("m", stored()))
    assert_same(hansa.load_file(io.BytesIO(stored())), tensors())

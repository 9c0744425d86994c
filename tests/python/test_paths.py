import errno
import io
import json
import os
import signal
import subprocess
import sys
import time
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import hansa
from helpers import info, run, safetensors_bytes, snapshot, stepped, two_tensors, weights, write_sharded_model

SHARD = "model-00001-of-00002.safetensors"


@pytest.fixture
def folder(here):
    write_sharded_model("plain")
    return Path("plain")


def flip_a_bit(path, share=0.5):
    content = bytearray(path.read_bytes())
    content[int(len(content) * share)] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("option", [None, "best", "raw"])
def test_a_folder_goes_there_and_back_as_with_the_command(folder, option):
    small = hansa.compress_path(folder, **({option: True} if option else {}))
    run("compress", folder, "-o", "theirs", *([f"--{option}"] if option else []))
    assert (small, snapshot(small)) == (Path("plain.hansa"), snapshot(Path("theirs")))
    assert hansa.verify(small) == json.loads(run("verify", small, "--json").stdout)
    assert hansa.info(small) == info(small)
    assert snapshot(hansa.decompress_path(small, "new/parent/back")) == snapshot(folder)


def test_nothing_is_replaced_or_deleted_unasked(model):
    original, archive = model.read_bytes(), hansa.compress_path(model)
    with pytest.raises(FileExistsError, match="force=True") as caught:
        hansa.decompress_path(archive)
    assert (type(caught.value), caught.value.errno) == (hansa.ExistingFileError, errno.EEXIST)
    assert hansa.compress_path(model, force=True, remove=True) == archive and not model.exists()
    assert hansa.decompress_path(archive, remove=True).read_bytes() == original
    assert os.listdir() == [model.name]


def test_a_delta_needs_its_base_in_every_call(here):
    values = weights(300_000)
    hansa.save_file({"w": values}, "base.safetensors")
    hansa.save_file({"w": stepped(values, 0.01)}, "tuned.safetensors")
    delta = hansa.compress_path("tuned.safetensors", base="base.safetensors")
    assert delta.stat().st_size < values.nbytes / 20
    original = Path("tuned.safetensors").read_bytes()
    for call in (
        hansa.verify,
        lambda path: hansa.decompress_path(path, "back"),
        lambda p: hansa.open(p).read(),
    ):
        with pytest.raises(hansa.WrongBaseError):
            call(delta)
    hansa.verify(delta, base="base.safetensors")
    assert hansa.decompress_path(delta, "back", base="base.safetensors").read_bytes() == original
    assert hansa.open(delta, base={"w": values}).read() == original


def test_a_cast_is_the_commands(here):
    hansa.save_file({"a.weight": weights((64, 64)), "b.weight": weights((64, 64))}, "in.safetensors")
    report = hansa.cast_path("in.safetensors", "ours.safetensors", hansa.dtype("float16"), keep="^b")
    run("cast", "in.safetensors", "--to", "float16", "--keep", "^b", "-o", "theirs.safetensors")
    assert Path("ours.safetensors").read_bytes() == Path("theirs.safetensors").read_bytes()
    types = {name: each.dtype.name for name, each in hansa.load_file("ours.safetensors").items()}
    assert types == {"a.weight": "float16", "b.weight": "bfloat16"}
    assert "a.weight" in json.dumps(report)


def test_verify_raises_what_is_wrong_and_restoring_warns_of_an_edit(folder):
    small = hansa.compress_path(folder)
    (small / "config.json").write_text('{"layers": 3}')
    with pytest.raises(hansa.DataError, match=r"config\.json"):
        hansa.verify(small)
    with pytest.warns(UserWarning, match=r"config\.json") as caught:
        hansa.decompress_path(small, "back")
    assert caught[0].filename == __file__


def test_another_weight_file_stops_every_reader(folder):
    small = hansa.compress_path(folder)
    hansa.save_file({"first.weight": weights(5000, seed=9)}, "other.hansa")
    os.replace("other.hansa", small / f"{SHARD}.hansa")
    for read in hansa.load_file, hansa.safe_open, hansa.open, hansa.verify:
        with pytest.raises(hansa.DataError, match="manifest"):
            read(small / f"{SHARD}.hansa")


@pytest.mark.parametrize("name", [f"{SHARD}.hansa", "extra.safetensors.hansa"])
def test_saving_into_a_compressed_folder_keeps_its_manifest_true(folder, name):
    small, tensors = hansa.compress_path(folder), {"first.weight": weights(5000, seed=9)}
    hansa.save_file(tensors, small / name)
    hansa.verify(small)
    assert np.array_equal(hansa.load_file(small / name)["first.weight"], tensors["first.weight"])
    hansa.save_file({"first.weight": weights(5000, seed=10)}, "other.hansa")
    os.replace("other.hansa", small / f"{SHARD}.hansa")
    with pytest.raises(hansa.DataError, match=SHARD):
        hansa.verify(small)


@pytest.mark.parametrize(
    "call",
    [
        lambda: hansa.compress_path(3),
        lambda: hansa.compress_path("a\0b"),
        lambda: hansa.compress_path("plain", force="yes"),
        lambda: hansa.compress_path("plain", progress=1),
        lambda: hansa.cast_path("plain", "out", "float16", keep=3),
        lambda: hansa.cast_path("plain", "out", "float\0"),
        lambda: hansa.info("plain", tensor=3),
        lambda: hansa.open("plain", "ab"),
    ],
)
def test_a_bad_argument_changes_nothing(folder, call):
    with pytest.raises(hansa.ArgumentError):
        call()
    assert os.listdir() == ["plain"]


def test_a_missing_input_is_named(here):
    for call in hansa.compress_path, hansa.decompress_path, hansa.info, hansa.verify, hansa.open:
        with pytest.raises(FileNotFoundError) as caught:
            call("absent.hansa")
        assert caught.value.filename == "absent.hansa"


def test_progress_reaches_the_total_and_can_stop_the_call(here):
    with open("large.bin", "wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(ZeroDivisionError):
        hansa.compress_path("large.bin", progress=lambda done, total: done and 1 / 0)
    assert os.listdir() == ["large.bin"]
    os.truncate("large.bin", 200 << 20)
    seen = []
    hansa.compress_path("large.bin", progress=lambda *pair: seen.append(pair))
    assert seen == sorted(seen) and seen[-1] == (200 << 20, 200 << 20)


def write_hollow_model(path, size):
    entries = {"w.weight": {"dtype": "BF16", "shape": [size >> 13, 4096], "data_offsets": [0, size]}}
    header = json.dumps(entries).encode()
    with open(path, "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(8 + len(header) + size)


ENDLESS_CALLS = {
    "compress": "hansa.compress_path('large.safetensors')",
    "cast": "hansa.cast_path('large.safetensors', 'out.hansa', 'float16')",
    "info": "hansa.info('large.safetensors', histogram=True)",
    "decompress": "hansa.decompress_path('pipe', 'out')",
    "verify": "hansa.verify('pipe')",
    "save": "hansa.save_file({'w': np.broadcast_to(np.zeros(1 << 20), (1 << 18, 1 << 20))}, 'out.hansa')",
}


@pytest.mark.parametrize("name", ENDLESS_CALLS)
def test_ctrl_c_stops_a_call_within_a_second_and_leaves_nothing(model, name):
    write_hollow_model("large.safetensors", 1 << 40)
    os.mkfifo("pipe")
    with open("pipe", "rb+", buffering=0) as stalled:
        stalled.write(hansa.compress_path(model).read_bytes()[:30_000])
        names = sorted(os.listdir())
        program = f"import hansa, numpy as np\nprint(flush=True)\ntry: {ENDLESS_CALLS[name]}\n"
        program += "except KeyboardInterrupt: print('stopped', flush=True)"
        child = subprocess.Popen(
            [sys.executable, "-c", program],
            stdout=subprocess.PIPE,
            # A job in the background inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            child.stdout.readline()
            time.sleep(0.3)
            assert child.poll() is None
            start = time.monotonic()
            child.send_signal(signal.SIGINT)
            assert child.stdout.readline() == b"stopped\n"
            assert time.monotonic() - start < 1
            assert sorted(os.listdir()) == names
            assert child.wait(30) == 0
        finally:
            child.kill()


def test_an_open_archive_reads_as_its_original_does(here):
    original = safetensors_bytes(two_tensors(900_000)) + b"a line\nand another\n"
    Path("m.safetensors").write_bytes(original)
    ours, theirs = hansa.open(hansa.compress_path("m.safetensors")), io.BytesIO(original)
    random = np.random.default_rng(0)
    for _ in range(400):
        size = int(2 ** random.uniform(0, 22))
        action = random.integers(6)
        if action == 0:
            assert ours.read(size) == theirs.read(size)
        elif action == 1:
            buffers = bytearray(size), bytearray(size)
            assert (ours.readinto(buffers[0]), buffers[0]) == (theirs.readinto(buffers[1]), buffers[1])
        elif action == 2:
            assert ours.readline() == theirs.readline()
        else:
            whence = int(action) - 3
            offset = int(random.integers(len(original) + 100)) - (0, theirs.tell(), len(original))[whence]
            assert ours.seek(offset, whence) == theirs.seek(offset, whence)
        assert ours.tell() == theirs.tell()
    assert ours.read() == theirs.read()
    ours.close()
    with pytest.raises(ValueError, match="closed"):
        ours.read(1)


def test_other_programs_read_from_an_open_archive(here):
    values = weights((500, 300), np.float32)
    np.savez("arrays.npz", values=values)
    with hansa.open(hansa.compress_path("arrays.npz")) as file:
        assert zipfile.ZipFile(file).testzip() is None
        file.seek(0)
        assert np.array_equal(np.load(file)["values"], values)


def test_readinto_makes_no_copy(here):
    values = weights(8 << 20, np.float32)
    values.tofile("values.bin")
    out = np.empty_like(values)
    with hansa.open(hansa.compress_path("values.bin")) as file:
        tracemalloc.start()
        assert file.readinto(out) == values.nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 100_000 and np.array_equal(out, values)


def test_the_bytes_before_damage_are_given_and_then_it_is_named(here):
    original = safetensors_bytes(two_tensors(2_000_000))
    Path("m.safetensors").write_bytes(original)
    archive = hansa.compress_path("m.safetensors")
    flip_a_bit(archive, 0.75)
    read = bytearray()
    with hansa.open(archive) as file, pytest.raises(hansa.DataError, match=archive.name):
        while piece := file.read(4096):
            read += piece
    assert original.startswith(read) and len(read) > 0.7 * len(original)


def test_calls_on_several_threads_do_not_meet(folder):
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda i: hansa.compress_path(folder, f"small{i}"), range(8)))
    assert all(snapshot(each) == snapshot(outputs[0]) for each in outputs)
    assert f"{SHARD}.hansa" in snapshot(outputs[0])

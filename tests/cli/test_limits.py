"""The limits of docs/limits.md, under a cap of 512 MiB on the address space."""

import json
import random
import re
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

import hansa
from helpers import HANSA, refused, run, with_length
from reference_decoder import xxh3

ENTRY = b'{"dtype":"U8","shape":[%s],"data_offsets":[0,0]}'


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def empty_tensors(count, shape=b"0"):
    return with_length(b"{%s}" % b",".join(b'"%x":%s' % (i, ENTRY % shape) for i in range(count)))


PAST_THE_LIMITS = {
    "may have 100000000": lambda: (10**8 + 1).to_bytes(8, "little") + b'{"a":',
    "more than 1000000 tensors": lambda: empty_tensors(1_000_001),
    "longer than 1048576": lambda: with_length(b'{"%s":%s}' % (b"n" * 2**20, ENTRY % b"0")),
    "more than 1000 levels": lambda: empty_tensors(1, b"[" * 400_000 + b"]" * 400_000),
    "rank 65": lambda: empty_tensors(1, b",".join([b"0"] * 65)),
}


@pytest.mark.parametrize("words", PAST_THE_LIMITS)
def test_past_a_limit_a_file_is_refused_but_still_compressed_whole(here, words):
    content = PAST_THE_LIMITS[words]()
    Path("file").write_bytes(content)
    assert words in run("compress", "file", "-T2", preexec_fn=capped).stderr
    assert run("decompress", "file.hansa", "-o", "-", "-T2", preexec_fn=capped).stdout == content
    for path in "file", "file.hansa":
        assert words in refused("info", path, "-T2", preexec_fn=capped)
        assert words in refused("cast", path, "--to", "f16", "-o", "out", "-T2", preexec_fn=capped)


@pytest.mark.parametrize("key", [b'"a":%s', b'"hansa.dtypes":"%s"'])
def test_metadata_is_refused_only_where_it_must_be_parsed(here, key):
    for value, words in (
        (b"[" * 1001 + b"]" * 1001, "1000 levels"),
        (b"[%s]" % (b"{}," * 9**7), "1000000 values"),
    ):
        Path("file").write_bytes(with_length(b'{"__metadata__":{%s}}' % (key % value)))
        run("info", "file", preexec_fn=capped)
        assert words in refused("cast", "file", "--to", "f16", "-o", "out", preexec_fn=capped)


@pytest.mark.parametrize(
    ("shape", "words"), [(b"1," * 32 + b"0", "rank is 33"), (b"%d,4" % 2**62, "overflows")]
)
def test_a_tensor_that_cannot_be_held_is_listed_but_not_read(here, shape, words):
    Path("file").write_bytes(empty_tensors(1, shape))
    assert b"uint8" in run("info", "file", preexec_fn=capped).stdout
    assert words in refused("cast", "file", "--to", "f16", "-o", "out", preexec_fn=capped)
    with pytest.raises(hansa.Error):
        hansa.load_file("file")


def test_the_largest_header_opens_from_a_small_archive(here):
    Path("file").write_bytes(empty_tensors(1_000_000, b",".join([b"0"] * 20)))
    run("compress", "file", "-T2", preexec_fn=capped)
    assert Path("file.hansa").stat().st_size < 2 << 20
    assert b"uint8" in run("info", "file.hansa", "--tensor", "f423f", "-T2", preexec_fn=capped).stdout


def test_an_archive_cannot_ask_for_larger_chunks_or_a_larger_index():
    archive = run("compress", "-", input=b"").stdout
    start = archive[:10] + (21).to_bytes(2, "little")
    large_chunks = start + (xxh3(start) % 2**32).to_bytes(4, "little") + archive[16:]
    assert "chunks of 2^21" in refused("verify", "-", input=large_chunks, preexec_fn=capped)
    large_index = archive[:-24] + (2**40).to_bytes(8, "little") + archive[-16:]
    assert "index is damaged" in refused("info", "-", input=large_index, preexec_fn=capped)


def instructions(*command):
    """Counted, since the time that a shared machine takes says little."""
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]
    result = subprocess.run([*counter, *command], capture_output=True, check=True)
    return int(re.search(rb"I +refs: +([\d,]+)", result.stderr)[1].replace(b",", b""))


@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is missing")
@pytest.mark.parametrize(
    "arguments",
    ["compress file --base file -o -", "info file.hansa", "cast file.hansa --to mxfp4 -o - --json"],
)
def test_ten_times_the_tensors_cost_ten_times_as_much(here, arguments):
    costs = []
    for count in 600, 6000:
        header = {
            f"layers.{i}.weight": {
                "dtype": "BF16",
                "shape": [8, 32],
                "data_offsets": [512 * i, 512 * i + 512],
            }
            for i in range(count)
        }
        Path("file").write_bytes(with_length(json.dumps(header).encode()) + bytes(range(64)) * 8 * count)
        run("compress", "-f", "file")
        costs.append(instructions(HANSA, *arguments.split(), "-T1"))
    assert costs[1] < 11.5 * costs[0]


def write_small_tensors(path, numbers):
    """Each has 512 bytes of its own, whatever its place."""
    header = {
        f"layers.{number}.weight": {
            "dtype": "BF16",
            "shape": [8, 32],
            "data_offsets": [512 * i, 512 * i + 512],
        }
        for i, number in enumerate(numbers)
    }
    values = bytearray(b"".join(random.Random(number).randbytes(512) for number in numbers))
    values[1::2] = values[1::2].translate(bytes(0x3C + i % 2 for i in range(256)))
    Path(path).write_bytes(with_length(json.dumps(header).encode()) + values)


@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is missing")
@pytest.mark.parametrize(
    "arguments",
    ["compress file --base other.hansa", "decompress delta --base other.hansa", "cast other.hansa --to f16"],
)
def test_small_tensors_cost_as_little_in_any_order(here, arguments):
    """They fill several times the cache that a pass keeps, so each could cost a whole chunk."""
    numbers = list(range(6000))
    write_small_tensors("file", numbers)
    run("compress", "file", "--base", "file", "-o", "delta")
    costs = []
    for order in (
        sorted(numbers, key=lambda number: f"{number}."),
        random.Random(1).sample(numbers, len(numbers)),
    ):
        write_small_tensors("other", order)
        run("compress", "-f", "other")
        costs.append(instructions(HANSA, *arguments.split(), "-o", "-", "-T1"))
    assert costs[1] < 1.2 * costs[0]

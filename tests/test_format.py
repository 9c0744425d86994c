"""Holds the library and docs/format.md to each other."""

import itertools
import re
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import hansa
from helpers import ROOT, refused, run, stepped, uneven_weights, weights
from reference_decoder import base_key, decode, record_check, widen, width_of, xxh3


def test_the_reference_decoder_reads_every_feature():
    random = np.random.default_rng(0)
    arrays = [
        weights((301, 467)),
        weights(9001, np.float16),
        weights(9001).astype(np.float32),
        weights(9001, np.float64),
        np.rint(weights(9001, np.float32) * 1500).astype(np.int8),
        random.integers(-100, 100, 9001, np.int32),
        np.arange(9001),
        np.full(9001, 1.5),
        np.tri(99, dtype=np.float32),
        random.integers(0, 256, 9001, np.uint8),
    ]
    seen = set()
    for array in arrays:
        description = hansa.dtype(array.dtype).code, 0, list(array.shape)
        assert decode(hansa.compress(array), seen) == (array.tobytes(), description)
    codecs, modes = (f"codec {i}" for i in range(4)), (f"mode {i}" for i in range(5))
    assert seen == {*codecs, *modes, "no tiers", "single escape", "escape bits"}


def test_the_reference_decoder_follows_every_reference(here):
    old = {
        name: weights(9001, dtype, 5)
        for name, dtype in (("a", np.float16), ("b", np.float32), ("c", np.float64))
    }
    new = {
        name: stepped(values, share) for (name, values), share in zip(old.items(), (0, 0.005, 1), strict=True)
    }
    new["d"] = new["e"] = uneven_weights((401, 333))
    new["d"][7, :9] = [0, 0, 0, 0, 0, 0, 1e30, 1e-30, -0.0]
    new["f"] = uneven_weights((201, 150), ml_dtypes.float8_e4m3fn)
    new["g"] = weights((300, 70), np.float32) + np.linspace(-0.1, 0.1, 70, dtype=np.float32)
    hansa.save_file(new, "plain.safetensors")
    hansa.save_file(new, "archive", best=True, base=old)
    bases = {
        base_key(name.encode(), hansa.dtype(each.dtype).code, each.shape, each.nbytes): each.tobytes()
        for name, each in old.items()
    }
    seen = set()
    assert (
        decode((here / "archive").read_bytes(), seen, bases)[0] == (here / "plain.safetensors").read_bytes()
    )
    ladders = "codec 12", "ladder, coded signs", "ladder, raw signs", "patches", "zero level"
    assert seen >= {*(f"codec {i}" for i in range(5, 9)), *ladders}


FLOAT_GROUPS = ["float8_e4m3fn", "float8_e5m2"], ["float16", "bfloat16"], ["float32"], ["float64"]


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [pair for groups in itertools.combinations(FLOAT_GROUPS, 2) for pair in itertools.product(*groups)],
)
def test_a_loan_widens_every_code_as_the_reference_decoder_does(here, narrow, wide):
    narrow, wide = hansa.dtype(narrow), hansa.dtype(wide)
    width, wide_width = width_of(narrow.code), width_of(wide.code)
    codes = (np.random.default_rng(0).permutation(1 << 16) * 0x10001).astype(f"u{width}")
    widened = np.array([widen(int(code), narrow.code, wide.code) for code in codes], f"u{wide_width}")
    Path("m").mkdir()
    for name, values, dtype in ("a", codes, narrow), ("b", widened, wide):
        hansa.save_file({"w": hansa.Tensor(values.tobytes(), dtype, len(values))}, f"m/{name}.safetensors")
    run("compress", "m", "-o", "z", "--share")
    seen = set()
    restored, _ = decode((here / "z/b.safetensors.hansa").read_bytes(), seen, folder=here / "z")
    assert restored == (here / "m/b.safetensors").read_bytes()
    assert f"widened {narrow.code} to {wide.code}" in seen
    assert not seen & {"codec 7", "codec 8"}


def test_the_worked_example():
    text = (ROOT / "docs/format.md").read_text().split("## Example")[1]
    original, archive = (
        bytes.fromhex(re.sub("#.*", "", block)) for block in re.findall(r"```text\n(.*?)```", text, re.S)
    )
    assert decode(archive, set())[0] == original
    assert run("decompress", "-", input=archive).stdout == original


def archive_of(*records):
    """Each record is (kind, content, payload). Only a narrowed chunk's payload, or a note's, is tail."""
    start = b"\x89HANSA\r\n" + bytes([1, 0, 12, 0])
    stored, index, index_hash, offset = start + (xxh3(start) % 2**32).to_bytes(4, "little"), b"", 0, 0
    for kind, content, payload in (*records, (255, b"", b"")):
        tail = b"" if content and kind != 14 else payload
        digest = index_hash if kind == 255 else xxh3(content) if content else 0
        fields = (kind, 1), (len(content), 3), (0, 1), (len(payload), 3), (0, 4), (len(tail), 4), (digest, 8)
        header = bytearray(b"".join(value.to_bytes(size, "little") for value, size in fields))
        header[8:12] = record_check(header, tail, offset).to_bytes(4, "little")
        stored, offset = stored + header + payload, offset + len(content)
        if kind != 255:
            index, index_hash = index + header[:12], xxh3(header[:12], index_hash)
    return (
        stored + index + len(records).to_bytes(8, "little") + index_hash.to_bytes(8, "little") + b"HANSAEND"
    )


def copies_of_copies(count, head_rows=0):
    """Runs of zeros. Each is the 4-bit copy of the one before as float32, and so an eighth of its size."""
    name, sizes = b"a.hansa", [4096 // 8**i for i in range(count + 1)]
    path = struct.pack("<H", len(name)) + name
    loans = [struct.pack("<QQHHI", sum(sizes[:i]), sizes[i], 0, 0, 0) for i in range(count)]
    order = struct.pack("<BHB", 1, head_rows, 1) + bytes([16, 0, 0]) if head_rows else bytes([0, 1])
    recipe = bytes(2) + order + struct.pack("<HHfB", 40, 0, 1, 6)
    chunks = [
        (14, bytes(size), struct.pack("<QQ", xxh3(terms, xxh3(name)), 0) + recipe)
        for terms, size in zip(loans, sizes[1:], strict=True)
    ]
    notes = (193, b"", path + bytes([count])), (130, b"", path + b"".join(loans))
    Path("a.hansa").write_bytes(archive_of(*notes, (1, bytes(4096), b"\0"), *chunks))
    return "a.hansa"


def test_narrowed_chunks_cannot_ask_for_more_work_than_real_ones(here):
    assert run("decompress", copies_of_copies(1, head_rows=64), "-o", "-").stdout == bytes(4096 + 512)
    assert "does not say how it follows" in refused("verify", copies_of_copies(1, head_rows=1026))
    assert "more than 32 times" in refused("verify", copies_of_copies(2))


def test_optional_records_are_checked_and_skipped(here):
    note = 200, b"", b"a later version's note"
    archive = archive_of(note, (0, b"abc", b"abc"), note, (1, b"xyxy", b"xy"), note)
    assert run("decompress", "-", input=archive).stdout == b"abcxyxy"
    assert b"7 B" in run("info", "-", input=archive).stdout
    assert "damaged" in refused("verify", "-", input=archive.replace(b"later", b"LATER", 1))


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ((131, b"", b"needed"), "kind 131"),
        ((127, b"abc", b"abc"), "codec 127"),
        ((1, bytes(4098), bytes(2)), "sizes are invalid"),
    ],
)
def test_what_cannot_be_skipped_is_refused(record, words):
    for command in "verify", "info":
        assert words in refused(command, "-", input=archive_of(record))


def test_a_shape_cannot_promise_more_than_the_archive_holds():
    archive = archive_of(
        (128, b"", bytes([4, 0, 0, 1]) + (1 << 50).to_bytes(8, "little")), (0, b"abc", b"abc")
    )
    with pytest.raises(hansa.DataError, match="holds 3 bytes"):
        hansa.decompress(archive)

"""GGUF files, as the gguf package and llama.cpp write them."""

import shutil
import struct
import subprocess

import numpy as np
import pytest

from helpers import info, refused, run, stepped, weights

gguf = pytest.importorskip("gguf")
from gguf_files import blocks_of, gguf_bytes  # noqa: E402

PLAIN_TYPES = {
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
}


def listed(path):
    return [(each["name"], each["dtype"], each["shape"], each["size"]) for each in info(path)["tensors"]]


def listed_by_gguf(path):
    return [
        (
            each.name,
            PLAIN_TYPES.get(each.tensor_type.name, each.tensor_type.name),
            each.shape[::-1].tolist(),
            each.n_bytes,
        )
        for each in gguf.GGUFReader(path).tensors
    ]


def check_file(path):
    """Returns its archive, which is the same from a pipe."""
    archive = run("compress", path, "-o", "-").stdout
    assert run("compress", "-", input=path.read_bytes()).stdout == archive
    assert run("decompress", "-", input=archive).stdout == path.read_bytes()
    path.with_suffix(".hansa").write_bytes(archive)
    assert listed(path) == listed(path.with_suffix(".hansa")) == listed_by_gguf(path)
    return archive


def add_long_metadata(writer):
    writer.add_token_list([f"token {i}" for i in range(20_000)])
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_array("nested.texts", [["a"], ["b", "c"]])
    writer.add_float64("double", 1.5)
    writer.add_bool("flag", True)
    writer.add_string("general.alignmenT", "x" * 300_000)


def test_every_type(here):
    # The package has Q8_1 as it was before ggml made its two scales float16.
    names = [kind.name for kind in gguf.GGMLQuantizationType if kind.name != "Q8_1"]
    tensors = {name: (name, np.tile(blocks_of(name, 300), (2, 1, 3))) for name in names}
    (here / "model.gguf").write_bytes(gguf_bytes(tensors))
    check_file(here / "model.gguf")


@pytest.mark.parametrize("endianness", list(gguf.GGUFEndian))
@pytest.mark.parametrize("alignment", [None, 8, 4096])
def test_a_tensor_is_found_where_it_lies(here, endianness, alignment):
    """Only then is the second a duplicate of the first."""

    def describe(writer):
        if alignment:
            writer.add_custom_alignment(alignment)

    values = weights((101, 97), np.float32)
    tensors = {"odd": np.arange(3, dtype=np.int8), "first": values, "second": values.copy()}
    (here / "model.gguf").write_bytes(gguf_bytes(tensors, describe, endianess=endianness))
    assert listed("model.gguf") == listed_by_gguf("model.gguf")
    assert len(run("compress", "model.gguf", "-o", "-").stdout) < values.nbytes


def test_a_long_header_of_version_2(here):
    file = gguf_bytes({"weight": weights((100, 100), np.float16)}, add_long_metadata)
    (here / "model.gguf").write_bytes(file[:4] + b"\2" + file[5:])
    archive = run("compress", "model.gguf", "-o", "-").stdout
    assert run("compress", "-", input=(here / "model.gguf").read_bytes()).stdout == archive
    assert listed("model.gguf") == [("weight", "float16", [100, 100], 20_000)]
    assert "tensor 'weight'" in refused("verify", "-", input=archive[:-5000])


def test_an_unknown_type_reaches_to_the_next_tensor(here):
    file = gguf_bytes({"new": weights((8, 64), np.float16), "old": weights(5, np.float32)})
    known = struct.pack("<QQI", 64, 8, 1)
    (here / "model.gguf").write_bytes(file.replace(known, struct.pack("<QQI", 64, 8, 77)))
    assert listed("model.gguf") == [("new", "ggml type 77", [8, 64], 1024), ("old", "float32", [5], 20)]


def header(*pieces, version=3, tensors=0, pairs=0):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, pairs) + b"".join(pieces) + bytes(2000)


def text(content):
    return struct.pack("<Q", len(content)) + content


def description(shape, kind=0, offset=0):
    return text(b"w") + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)


@pytest.mark.parametrize(
    ("words", "file"),
    {
        "version 1": header(version=1),
        "more than 1000000 tensors": header(tensors=10**6 + 1),
        "more than 268435456 bytes": header(text(b"key"), struct.pack("<IIQ", 9, 8, 2**61), pairs=1),
        "unknown type 13": header(text(b"key"), struct.pack("<I", 13), pairs=1),
        "more than 16 deep": header(
            text(b"key"), struct.pack("<I", 9), struct.pack("<IQ", 9, 1) * 17, pairs=1
        ),
        "general.alignment": header(text(b"general.alignment"), struct.pack("<II", 4, 0), pairs=1),
        "longer than 65535": header(text(b"n" * 65536), tensors=1),
        "rank 65": header(description([1] * 65), tensors=1),
        "not whole blocks of Q8_0": header(description([33], 8), tensors=1),
        "impossibly large": header(description([2**40, 2**40]), tensors=1),
        "invalid shape or offset": header(description([1], offset=2**63), tensors=1),
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_that_cannot_be_followed_is_compressed_as_bytes(here, words, file):
    (here / "model.gguf").write_bytes(file)
    result = run("compress", "model.gguf", "-o", "-")
    assert words in result.stderr
    assert run("decompress", "-", input=result.stdout).stdout == file


@pytest.mark.parametrize("size", [30, 100_000, -100])
def test_a_cut_file_comes_back(here, size):
    file = gguf_bytes({"weight": ("Q8_0", blocks_of("Q8_0", 20_000))}, add_long_metadata)[:size]
    (here / "model.gguf").write_bytes(file)
    from_file = run("compress", "model.gguf", "-o", "-")
    assert "truncated" in from_file.stderr
    for archive in from_file.stdout, run("compress", "-", input=file).stdout:
        assert run("decompress", "-", input=archive).stdout == file


def test_a_delta_finds_tensors_that_have_moved(here):
    values, blocks = weights((500, 512), np.float16), blocks_of("Q8_0", 100_000)
    changed = blocks.copy()
    changed[: len(blocks) // 50] = blocks[-(len(blocks) // 50) :]
    (here / "old.gguf").write_bytes(gguf_bytes({"a": values, "b": ("Q8_0", blocks)}))
    file = gguf_bytes(
        {"b": ("Q8_0", changed), "a": stepped(values, 0.02)}, lambda writer: writer.add_name("n" * 99)
    )
    (here / "new.gguf").write_bytes(file)
    run("compress", "new.gguf", "--base", "old.gguf")
    assert (here / "new.gguf.hansa").stat().st_size < 0.02 * len(file)
    assert run("decompress", "new.gguf.hansa", "--base", "old.gguf", "-o", "-").stdout == file
    assert listed("new.gguf.hansa") == listed("new.gguf")


def describe_llama(writer):
    writer.add_block_count(1)
    writer.add_context_length(64)
    writer.add_embedding_length(256)
    writer.add_feed_forward_length(512)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)


@pytest.mark.skipif(not shutil.which("llama-quantize"), reason="llama.cpp is not on the PATH")
@pytest.mark.parametrize(
    ("name", "share"),
    {
        "Q8_0": 0.94,
        "Q5_0": 0.925,
        "Q2_K": 0.95,
        "Q3_K": 0.96,
        "Q4_K": 0.955,
        "Q6_K": 0.965,
        "IQ4_XS": 0.97,
    }.items(),
)
def test_what_llama_cpp_quantises(here, name, share):
    tensors = {
        "token_embd.weight": weights((400, 256), np.float32),
        "output_norm.weight": np.ones(256, np.float32),
        "blk.0.ffn_down.weight": weights((256, 512), np.float32, 1),
    }
    (here / "wide.gguf").write_bytes(gguf_bytes(tensors, describe_llama))
    command = ["llama-quantize", "--pure", "wide.gguf", "model.gguf", name, "1"]
    subprocess.run(command, check=True, capture_output=True)
    assert name in {dtype for _, dtype, _, _ in listed("model.gguf")}
    assert len(check_file(here / "model.gguf")) < share * (here / "model.gguf").stat().st_size

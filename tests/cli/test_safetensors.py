"""Safetensors files as they are found in the wild, and things that only pretend to be."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

from helpers import HANSA, header_of, info, refused, run, safetensors_bytes, two_tensors, weights, with_length


def share_kept(content):
    """Also checks the round trip, and that a pipe gives what a file does. The name gives no hint."""
    Path("download").write_bytes(content)
    assert run("compress", "-f", "download").stderr.count("\n") == 1
    archive = Path("download.hansa").read_bytes()
    assert run("compress", "-", input=content).stdout == archive
    assert run("decompress", "-", input=archive).stdout == content
    return len(archive) / len(content)


def with_member(member):
    return lambda text: b"{" + member + b"," + text[1:]


HEADERS = {
    "unpadded": lambda text: text,
    "odd length": lambda text: text + b" " * (len(text) % 2 + 1),
    "padded with NULs": lambda text: text + bytes(13),
    "padded past a chunk": lambda text: text + b"\n" * 300_001,
    "indented, with CRLF": lambda text: (
        b" \r\n" + json.dumps(json.loads(text), indent=2).encode().replace(b"\n", b"\r\n")
    ),
    "keys in another order": lambda text: json.dumps(
        dict(reversed(json.loads(text).items())), sort_keys=True
    ).encode(),
    "unknown fields": lambda text: text.replace(b'"dtype"', b'"note": {"a": [1.5, null]}, "dtype"'),
    "null metadata": with_member(b'"__metadata__": null'),
    "nested metadata": with_member(
        b'"__metadata__": {"a": {"b": [1, "}]\\"\\\\"]}, "n": 123456789012345678901234567890}'
    ),
    "metadata that is not JSON": with_member(b'"__metadata__": {"loss": NaN, "\\u0000": "\\udc80 \xe9\n"}'),
    "deep metadata": with_member(b'"__metadata__": ' + b"[" * 5000 + b"]" * 5000),
    "a stray member": with_member(b'"format": "pt"'),
}


@pytest.mark.parametrize("form", HEADERS)
def test_every_form_of_header_compresses_as_well(here, form):
    content = safetensors_bytes(two_tensors(), HEADERS[form])
    assert share_kept(content) * len(content) < 0.665 * 800_000
    assert [tensor["name"] for tensor in info("download.hansa")["tensors"]] == list(two_tensors(1))


def test_a_file_from_the_safetensors_package(here):
    tensors = {
        "w": weights((300, 1000), np.float32),
        "steps": np.array(7),
        "none": np.zeros((0, 3), np.float16),
    }
    assert share_kept(save(tensors, {"format": "np"})) < 0.835
    listed = {
        tensor["name"]: (tensor["dtype"], tensor["shape"]) for tensor in info("download.hansa")["tensors"]
    }
    assert listed == {name: (array.dtype.name, list(array.shape)) for name, array in tensors.items()}


def test_unaligned_tensors_odd_names_and_trailing_bytes(here):
    tensors = {"odd": ("U8", [3], b"abc"), **two_tensors(), "权重\0\x1b[2J": ("BF16", [], b"\x80\x3f")}
    assert share_kept(safetensors_bytes(tensors) + b"trailing") < 0.665
    assert [tensor["name"] for tensor in info("download.hansa")["tensors"]] == list(tensors)


TYPES = {
    "BOOL": ("bool", 8),
    "F4": ("float4_e2m1fn", 4),
    "F6_E2M3": ("float6_e2m3fn", 6),
    "F6_E3M2": ("float6_e3m2fn", 6),
    "F8_E5M2": ("float8_e5m2", 8),
    "F8_E4M3": ("float8_e4m3fn", 8),
    "F8_E8M0": ("float8_e8m0fnu", 8),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 8),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 8),
    "BF16": ("bfloat16", 16),
    "C64": ("complex64", 64),
    **{f"F{bits}": (f"float{bits}", bits) for bits in (16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (f"uint{bits}", bits) for bits in (8, 16, 32, 64)},
    "F16_FUTURE": ("F16_FUTURE", 16),
}


def test_all_22_types_and_an_unknown_one(here):
    data = weights(48_000).tobytes()
    share_kept(
        safetensors_bytes(
            {
                name: (name, [len(data) * 8 // bits], weights(48_000, seed=seed).tobytes())
                for seed, (name, (_, bits)) in enumerate(TYPES.items())
            }
        )
    )
    tensors = {tensor["name"]: tensor for tensor in info("download.hansa")["tensors"]}
    assert {name: tensor["dtype"] for name, tensor in tensors.items()} == {
        name: t[0] for name, t in TYPES.items()
    }
    assert tensors["F16_FUTURE"]["stored_size"] < 0.69 * len(data)


@pytest.mark.parametrize(
    "offsets", [[0, 400_000], [100_001, 700_000], [500_000, 500_001], [600_000, 800_000]]
)
def test_a_header_that_misplaces_a_tensor_loses_nothing(here, offsets):
    content = safetensors_bytes(
        two_tensors(), lambda text: text.replace(b"[400000, 800000]", str(offsets).encode())
    )
    assert share_kept(content) < 0.8


def test_many_tiny_tensors(here):
    data = weights((20_000, 32))
    content = safetensors_bytes({f"t{i}": ("BF16", [32], row.tobytes()) for i, row in enumerate(data)})
    share_kept(content)
    assert info("download.hansa")["types"]["bfloat16"]["stored_size"] < 0.665 * data.nbytes


def test_a_model_with_no_tensors(here):
    share_kept(with_length(b"{}      "))
    assert info("download.hansa")["format"] == "safetensors"


def test_an_invalid_header_gives_a_warning_and_a_whole_archive(here):
    content = safetensors_bytes(two_tensors(), lambda text: text.replace(b"[0, 400000]", b"[0, -4]"))
    result = run("compress", "-", input=content)
    assert "warning: the safetensors header is invalid: 'first.weight'" in result.stderr
    assert run("decompress", "-", input=result.stdout).stdout == content


def test_a_misnamed_file_gives_a_warning(model):
    model.write_text("Entry not found")
    assert "not a safetensors file" in run("compress", model).stderr


WHOLE = safetensors_bytes(two_tensors())
FAILED_DOWNLOADS = {
    "cut in a tensor": (WHOLE[:500_001], f"expected {len(WHOLE)} bytes, found 500001"),
    "one byte short": (WHOLE[:-1], f"expected {len(WHOLE)} bytes, found {len(WHOLE) - 1}"),
    "cut in the header": (
        WHOLE[:50],
        f"expected {len(WHOLE) - 800_000} bytes for its header alone, found 50",
    ),
    "pointer": (
        b"version https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\nsize 12\r\n",
        "Git LFS pointer",
    ),
    "page": (b"\xef\xbb\xbf\n<!DOCTYPE HTML>\n<title>404</title>", "HTML page"),
    "bare page": (b"<html><body>502 Bad Gateway</body></html>", "HTML page"),
}


@pytest.mark.parametrize("kind", FAILED_DOWNLOADS)
def test_failed_downloads_are_named_and_refused_unless_raw(model, here, kind):
    content, words = FAILED_DOWNLOADS[kind]
    model.write_bytes(content)
    assert words in refused("compress", "--rm", model)
    assert words in refused("info", model)
    piped = run("compress", "-", input=content, expect=1)
    assert words in piped.stderr
    refused("verify", "-", input=piped.stdout)
    assert list(here.iterdir()) == [here / model]

    run("compress", "--raw", model, "-o", "out")
    assert run("compress", "--raw", "-", input=content).stdout == Path("out").read_bytes()
    assert run("decompress", "out", "-o", "-").stdout == content
    assert info("out")["format"] == "bytes"


def test_a_tensor_over_4_gib_takes_little_memory(here):
    """The file is sparse: zeros, and then weights beyond the reach of 32 bits."""
    size, last = 2**32 + 2**20, weights(300_000).tobytes()
    header = header_of({"huge": ("BF16", [size // 2], range(size)), "after": ("BF16", [300_000], last)})
    with open("big", "wb") as file:
        file.write(with_length(json.dumps(header).encode()))
        file.seek(size - len(last), 1)
        file.write(last + last)
    script = """
        command time -f %M "$0" compress -q big &&
        command time -f %M "$0" decompress big.hansa -o - | cmp - big
    """
    peaks = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script, HANSA], stderr=subprocess.PIPE, check=True
    ).stderr
    assert [int(kibibytes) < 128 * 1024 for kibibytes in peaks.split()] == [True, True]
    huge, after = info("big.hansa")["tensors"]
    assert huge["size"] == size
    assert 0.65 < after["stored_size"] / len(last) < 0.67

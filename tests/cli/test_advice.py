"""The errors that people meet most, in full. Each names the file, says what happened, and says what to do."""

import re
from pathlib import Path

import pytest

from helpers import refused, run


def test_a_truncated_download(model):
    whole = model.read_bytes()
    model.write_bytes(whole[:1000])
    message = (
        "hansa: model.safetensors: this safetensors file is truncated, probably by a failed download: "
        f"expected {len(whole)} bytes, found 1000; download it again"
    )
    assert refused("info", model) == f"{message}\n"
    assert refused("compress", model) == f"{message} (to compress it as it is, use --raw)\n"


@pytest.mark.parametrize(
    "harm", [lambda data: data[:5000], lambda data: data[:5000] + bytes(8) + data[5008:]]
)
@pytest.mark.parametrize("command", ["verify", "decompress"])
def test_a_harmed_archive(model, command, harm):
    Path("a.hansa").write_bytes(harm(run("compress", model, "-o", "-").stdout))
    message = refused(command, "a.hansa")
    assert message.startswith("hansa: a.hansa: tensor 'first.weight': ")
    assert message.endswith("; copy or download the archive again\n")


def test_a_missing_or_wrong_base(model):
    Path("tuned").write_bytes(model.read_bytes()[:-2] + b"ab")
    Path("other").write_bytes(model.read_bytes()[:1000] + b"ab" + model.read_bytes()[1002:])
    run("compress", "tuned", "--base", model)
    needs = (
        r"this archive holds only differences, and needs the base 'model.safetensors' "
        r"\(2 tensors, 800000 bytes, fingerprint \w+\), but"
    )
    assert re.fullmatch(
        f"hansa: tuned.hansa: {needs} none was given; name it with --base\n", refused("verify", "tuned.hansa")
    )
    assert re.fullmatch(
        f"hansa: tuned.hansa: tensor 'first.weight': {needs} the one given, 'other', has other values; "
        "give the same weights that it was compressed against\n",
        refused("verify", "tuned.hansa", "--base", "other"),
    )


def test_a_full_disk(model):
    assert refused("compress", model, "-o", "/dev/full") == (
        "hansa: /dev/full: cannot write: No space left on device; "
        "free some space on that disk, or use another\n"
    )


def test_a_url_is_told_from_a_missing_file(here):
    missing = ": cannot open: No such file or directory"
    assert refused("info", "model") == f"hansa: model{missing}\n"
    assert (
        refused("info", "s3://a/b")
        == f"hansa: s3://a/b{missing}; the command takes no URL, only local files\n"
    )


def test_a_shell_pattern_is_told_from_a_regular_expression(model):
    for pattern, is_told in ("*.mlp", True), ("(", False):
        message = run("cast", model, "--to", "fp16", "-o", "out", "--keep", pattern, expect=2).stderr
        assert ("write .* in place of *" in message) == is_told

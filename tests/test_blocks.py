"""The codecs of quantised weights, against the reference decoder and the gguf package."""

import numpy as np
import pytest

import hansa
from helpers import run, weights
from reference_decoder import BLOCK_TYPES, block_of, decode

gguf = pytest.importorskip("gguf")
from gguf_files import BY_COLUMNS, BY_FIELDS, blocks_of, gguf_bytes, packed_codes  # noqa: E402


def round_trip(file, *options):
    archive = run("compress", "-", *options, input=file).stdout
    assert run("decompress", "-", input=archive).stdout == file
    return archive


def features_of(archive, original):
    seen = set()
    assert decode(archive, seen)[0] == original
    return seen


def test_the_reference_decoder_reads_every_type():
    file = gguf_bytes({name: (name, blocks_of(name, 9000)) for name in BY_FIELDS})
    assert features_of(round_trip(file), file) >= {*BY_FIELDS, "peaks", "no peaks"}


@pytest.mark.parametrize("name", BY_COLUMNS)
def test_other_types_go_by_columns(name):
    file = gguf_bytes({"weight": (name, blocks_of(name, 30_000))})
    assert "codec 10" in features_of(round_trip(file), file)


@pytest.mark.parametrize("name", BY_FIELDS)
def test_the_fields_are_those_that_gguf_reads(name):
    """The reference decoder shares the library's fields, or it would not restore its archives."""
    number = [each[0] for each in BLOCK_TYPES].index(name)
    _, _, length, sub_length, layers, _, minimum_at, sub_layers, zero = BLOCK_TYPES[number]
    kind, random = gguf.GGMLQuantizationType[name], np.random.default_rng(number)
    bits = sum(layer[1] for layer in layers)
    codes = random.integers(0, 1 << bits, length)
    sub_bits = 6 if sub_layers == "six bits" else sum(layer[1] for layer in sub_layers)
    subs, sub_minimums = random.integers(0, 1 << sub_bits, (2, length // sub_length))
    has_minimum = minimum_at is not None
    half, quarter = 0x3800, 0x3400
    block = block_of(number, half, quarter, [*subs, *(sub_minimums if has_minimum else [])], codes.tolist())

    if name == "MXFP4":
        expected = np.array(gguf.quants.MXFP4.kvalues)[codes] * 2.0 ** (subs - 128)
    else:
        if name.startswith("IQ4"):
            levels = np.array(gguf.quants.IQ4_NL.kvalues)[codes]
        else:
            levels = codes.astype(np.int8) if bits == 8 else codes - (0 if has_minimum else 1 << bits - 1)
        scales = np.repeat((subs - zero).astype(np.int8), sub_length) if sub_layers else 1
        minimums = -np.repeat(sub_minimums, sub_length) if sub_layers else 1
        expected = 0.5 * scales * levels + 0.25 * minimums * has_minimum
    assert gguf.dequantize(np.frombuffer(block, np.uint8), kind).tolist() == expected.tolist()


def entropy(values):
    counts = np.unique(values, return_counts=True)[1]
    return -(counts * np.log2(counts / values.size)).sum() / 8


@pytest.mark.parametrize("options", [(), ("--best",)])
def test_q8_0_takes_less_than_the_entropy_of_its_bytes(options):
    blocks = gguf.quantize(weights((1000, 1024)).astype(np.float32), gguf.GGMLQuantizationType.Q8_0)
    fields = blocks.reshape(-1, 34)
    archive = round_trip(gguf_bytes({"weight": ("Q8_0", blocks)}), *options)
    assert len(archive) < entropy(fields[:, 0]) + entropy(fields[:, 1]) + entropy(fields[:, 2:])


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0", "Q4_K", "IQ3_S"])
def test_noise_and_repeats_do_as_well_as_without_a_type(name):
    blocks = blocks_of(name, 200_000)
    noise = np.random.default_rng(0).integers(0, 256, blocks.shape, np.uint8)
    half_zero = np.concatenate([blocks[::2], 0 * blocks[::2]])
    for values in noise, np.tile(blocks[:48], (len(blocks) // 48, 1)), half_zero:
        typed, untyped = (
            len(round_trip(gguf_bytes({"weight": tensor})))
            for tensor in ((name, values), values.view(np.int8))
        )
        assert typed <= untyped


@pytest.mark.parametrize("dtype", [np.int32, np.uint8])
def test_packed_codes_come_near_their_entropy(dtype):
    packed = packed_codes((256, 256)).view(dtype)
    archive = hansa.compress(packed)
    assert len(archive) < 1.005 * entropy(packed.view(np.uint8))
    assert np.array_equal(hansa.decompress(archive), packed)
    assert "nibbles" in features_of(hansa.compress(packed[:9]), packed[:9].tobytes())


def test_other_integers_are_not_taken_for_packed_codes():
    random = np.random.default_rng(0)
    for values in (
        random.integers(0, 50_000, 5000, np.int32),
        random.integers(0, 256, 9000, np.uint8),
        random.normal(128, 40, 9000).clip(0, 255).astype(np.uint8),
        random.integers(0, 13, 9000, np.uint8) * 17,
    ):
        assert "codec 9" not in features_of(hansa.compress(values), values.tobytes())


@pytest.mark.parametrize("target", ["mxfp4", "nvfp4"])
def test_our_own_casts_are_coded(here, target):
    hansa.save_file({"layer.weight": weights((256, 512))}, "model.safetensors")
    run("cast", "model.safetensors", "--to", target, "-o", "cast.safetensors")
    file = (here / "cast.safetensors").read_bytes()
    assert "nibbles" in features_of(round_trip(file), file)

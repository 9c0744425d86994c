"""Holds casts against outside figures and libraries. The C tests hold the kernels against the reference."""

import itertools
import warnings

import en_dtypes
import ml_dtypes
import numpy as np
import pytest

import hansa
from cast_figures import DECODINGS, ENCODINGS, codes_of, digest, digest_of_runs, numpy_type, run_starts
from strided import random_shape, same_bits, sliced

ALL_16 = np.arange(1 << 16, dtype="u2")
# Every place at which a narrow type's code can change, and the pattern before it.
EDGES_32 = (ALL_16.astype("u4")[:, None] << 16 | np.array([0, 1, 0xFFFF], "u4")).ravel()
NUMPY_TYPES = [np.dtype(code).name for code in "?bBhHiIqQefdFD"]


@pytest.fixture(autouse=True)
def quiet_witnesses():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@pytest.mark.parametrize(("name", "saturate"), ENCODINGS)
def test_every_16_bit_input_and_both_sides_of_every_boundary(name, saturate):
    halves, brains, singles = ENCODINGS[name, saturate]
    assert digest(codes_of(ALL_16.view("f2"), name, saturate)) == halves
    assert digest(codes_of(ALL_16.view(ml_dtypes.bfloat16), name, saturate)) == brains
    codes = codes_of(EDGES_32.view("f4"), name, saturate)
    starts = run_starts(codes)
    assert digest_of_runs(EDGES_32[starts], codes[starts]) == singles


def every_code(name):
    return (
        np.arange(1 << hansa.dtype(name).bits).astype(f"u{numpy_type(name).itemsize}").view(numpy_type(name))
    )


@pytest.mark.parametrize("name", DECODINGS)
def test_every_code_decodes(name):
    assert digest(hansa.cast(every_code(name), "float32")) == DECODINGS[name]


def assert_same_values(ours, theirs):
    """NaNs are compared by class."""
    is_nan = theirs != theirs
    assert np.array_equal(ours != ours, is_nan)
    assert same_bits(ours[~is_nan], theirs[~is_nan])


@pytest.mark.parametrize(
    "name",
    [
        "bf16",
        "fp16",
        "hifloat8",
        "e4m3fn",
        "e5m2",
        "e8m0",
        "e3m2",
        "e2m3",
        "e2m1",
        "e1m2",
        "e4m3fnuz",
        "e5m2fnuz",
        "float8_e4m3b11fnuz",
        "float8_e4m3",
        "float8_e3m4",
    ],
)
def test_the_libraries_that_define_a_float_agree(name):
    values = np.concatenate([EDGES_32, EDGES_32 ^ 0x8000, EDGES_32 ^ 0x1000]).view("f4")
    if hansa.dtype(name).bits < 8:
        values = values[~np.isnan(values)]
    if name == "e8m0":
        # ml_dtypes' versions disagree on the lowest binade.
        values = values[~(values < 2**-126)]
    assert_same_values(codes_of(values, name).view(numpy_type(name)), values.astype(numpy_type(name)))
    for wide in "float32", "float64":
        assert_same_values(hansa.cast(every_code(name), wide), every_code(name).astype(wide))


@pytest.mark.parametrize("source", NUMPY_TYPES)
def test_numpy_agrees_wherever_it_is_defined(source):
    random = np.random.default_rng(0)
    integers = random.integers(-(1 << 63), 1 << 63, 20_000) >> random.integers(0, 64, 20_000)
    floats = integers * 2.0 ** random.choice([0, -10, -40, -160, 100], integers.size)
    kind = np.dtype(source).kind
    values = {"f": floats, "c": floats + 1j * floats[::-1]}.get(kind, integers).astype(source)
    for target in NUMPY_TYPES:
        x = values
        if kind in "fc" and np.dtype(target).kind in "iu":
            limits, real = np.iinfo(target), values.real.astype("f8")
            x = values[(real > limits.min - 1) & (real < limits.max + 1)]
        assert_same_values(hansa.cast(x, target), x.astype(target))


@pytest.mark.parametrize(
    ("value", "source", "target", "code"),
    [
        (1 + 2**-8 + 2**-30, "f8", "bf16", 0x3F81),
        (1 + 2**-11 + 2**-30, "f8", "fp16", 0x3C01),
        (16842753, "i8", "bf16", 0x4B81),
        (16842753, "i4", "bf16", 0x4B81),
        ((1 << 63) + (1 << 55) + 1, "u8", "bf16", 0x5F01),
        (1 + 2**-4 + 2**-30, "f8", "e4m3fn", 0x39),
        (1 + 2**-4 - 2**-30, "f8", "hifloat8", 0x08),
        (2**-134 * (1 + 2**-40), "f8", "bf16", 0x0001),
        (1e-300, "f8", "e8m0", 0x00),
    ],
)
def test_rounding_happens_once(value, source, target, code):
    assert codes_of(np.full(100, value, source), target).tolist() == [code] * 100


@pytest.mark.parametrize(
    ("value", "source", "target", "default", "saturating"),
    [
        (300, "f4", "int8", 44, 127),
        (-1, "f4", "uint8", 255, 0),
        (3e9, "f4", "int32", (1 << 31) - 1, (1 << 31) - 1),
        (np.inf, "f2", "int16", -1, 32767),
        (-np.inf, "f8", "int64", -(1 << 63), -(1 << 63)),
        (1e30, "f4", "uint64", (1 << 64) - 1, (1 << 64) - 1),
        (-5, "f8", "uint32", 0, 0),
        (np.nan, "f4", "int32", 0, 0),
        (200, "i2", "int8", -56, 127),
        (2, "i4", "uint1", 0, 1),
        (-9, "i8", "int4", 7, -8),
        (-1, "i1", "quint16", 65535, 0),
        (65520, "i4", "float16", np.inf, 65504),
        (-np.inf, "f2", "float32", -np.inf, np.finfo("f4").min),
        (1j, "c8", "bool", 1, 1),
        (1e5 + 2j, "c16", "complex32", np.inf, 65504),
    ],
)
def test_what_is_out_of_range(value, source, target, default, saturating):
    wide = (
        "float64" if "float" in target or "complex" in target else "uint64" if "uint" in target else "int64"
    )
    for saturate, expected in (False, default), (True, saturating):
        assert (
            np.asarray(hansa.cast(hansa.cast(np.array([value], source), target, saturate=saturate), wide))[0]
            == expected
        )


def test_nan_keeps_its_sign_and_leading_payload():
    assert codes_of(np.array([0xFF812345], "u4").view("f4"), "bf16")[0] == 0xFFC1
    assert codes_of(np.array([0x7F802000], "u4").view("f4"), "fp16")[0] == 0x7E01
    assert codes_of(np.array([0x7C01], "u2").view("f2"), "fp32")[0] == 0x7FC02000
    assert codes_of(np.array([0x7F81], "u2").view(ml_dtypes.bfloat16), "fp32")[0] == 0x7F810000
    assert same_bits(hansa.cast(ALL_16.view("f2"), "fp16", saturate=True), ALL_16.view("f2"))


def test_packed_types_start_at_the_lowest_bit():
    assert hansa.cast(np.array([1, -2, 3]), "int4").tobytes() == b"\xe1\x03"
    assert hansa.cast(np.array([1, 0, 1]), "uint1").tobytes() == b"\x05"
    assert hansa.cast(np.array([28, -28, 0.0625]), "e3m2").tobytes() == (0x1F | 0x3F << 6 | 1 << 12).to_bytes(
        3, "little"
    )
    assert np.asarray(hansa.cast(hansa.Tensor(b"\x1b", "int2", 4), "int8")).tolist() == [-1, -2, 1, 0]


def test_strides_threads_and_overlap_change_nothing():
    random = np.random.default_rng(0)
    for source, target in itertools.product(["i1", "f2", "f4", "c16"], ["e2m1", "bf16", "int32", "e3m2"]):
        x = sliced(random, (*random_shape(random, 3, 3000), 301), source)
        hansa.set_num_threads(1)
        expected = hansa.cast(x.copy(), target).tobytes()
        hansa.set_num_threads(3)
        assert hansa.cast(x, target).tobytes() == expected
    memory = random.standard_normal(100_000, np.float32)
    expected = memory.astype("f2")
    assert same_bits(hansa.cast(memory, "fp16", out=memory.view("f2")[1:100_001]), expected)
    assert same_bits(
        hansa.cast(expected.copy(), "int16"), hansa.cast(expected, "int16", out=expected.view("i2"))
    )


def test_a_result_is_of_its_inputs_kind():
    x = np.ones((2, 3), "f4")
    assert hansa.cast(x, "bf16").dtype == ml_dtypes.bfloat16
    for name in "hifloat8", "e2m1", "qint8":
        y = hansa.cast(x, name)
        assert isinstance(y, hansa.Tensor) and (y.dtype, y.shape) == (hansa.dtype(name), (2, 3))
        assert same_bits(np.asarray(hansa.cast(y, "float32")), x)
    assert hansa.cast(np.float32(1), "int8").shape == ()
    assert hansa.cast(x[:0], "int4").tobytes() == b""
    assert same_bits(hansa.cast(x.T, "int8", out=np.zeros(6, "i1")), np.ones(6, "i1"))


def test_only_the_counts_must_agree():
    x = np.arange(6, dtype="f4").reshape(2, 3).T
    assert hansa.cast(x, "int8", out=np.zeros((3, 2), "i1").T).tolist() == x.reshape(2, 3).tolist()


def test_en_dtypes_names_for_the_narrow_floats():
    for name in "float4_e2m1", "float6_e2m3", "float8_e8m0":
        assert hansa.cast(np.array([0.5, 4], "f4").astype(getattr(en_dtypes, name)), "float32").tolist() == [
            0.5,
            4,
        ]


@pytest.mark.parametrize(
    ("x", "dtype", "words"),
    [
        (np.ones(5, "f4"), "int8", "equal counts"),
        (np.ones(4, "f4"), "uint8", "out is int8"),
        (hansa.Tensor(bytes(2), "hifloat4", 4), "int8", "block format"),
        (hansa.Tensor(bytes(32), "resource", 4), "int8", "not a numeric type"),
    ],
)
def test_a_refused_cast_writes_nothing(x, dtype, words):
    out = np.full(4, 7, "i1")
    with pytest.raises(hansa.Error, match=words):
        hansa.cast(x, dtype, out=out)
    assert out.tolist() == [7] * 4


@pytest.mark.parametrize("dtype", ["string", "undefined", "hifloat4", "dual"])
def test_a_type_without_numbers_is_refused_even_when_empty(dtype):
    with pytest.raises(hansa.UnsupportedError, match="cannot be cast"):
        hansa.cast(np.ones(0, "f4"), dtype)

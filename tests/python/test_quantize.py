import ctypes
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import hansa
import scaled_models
from helpers import ROOT, uneven_weights, weights

WIDE = [np.float32, ml_dtypes.bfloat16, np.float16]
MX = ["mxfp8_e4m3", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp4_e2m1", "mxfp4_e1m2"]
BLOCK_SCHEMES = ["mxfp8", "mxfp6", "mxfp4", "nvfp4", "hifloat4"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def hard_values(dtype, shape=(301, 192)):
    """Rows of every magnitude; some hold few bits, and so ties."""
    random = np.random.default_rng(0)
    info = ml_dtypes.finfo(dtype)
    values = random.standard_normal(shape)
    values[::2] = np.rint(values[::2] * 16) / 16
    values[1::5] **= 5
    exponents = (
        np.linspace(info.minexp - info.nmant, info.maxexp, shape[0])
        .round()
        .reshape(-1, *[1] * (len(shape) - 1))
    )
    values = np.clip(values * 2.0**exponents, -float(info.max), float(info.max))
    values[7], values[8] = 0.0, -0.0
    return values.astype(dtype)


def same_bits(ours, theirs):
    nan = np.isnan(theirs.ravel())
    return (
        np.array_equal(np.isnan(ours.ravel()), nan)
        and ours.ravel()[~nan].tobytes() == theirs.ravel()[~nan].tobytes()
    )


def check(q, expected):
    elements, scales, decoded = expected
    codes = hansa.Tensor(q.elements, "e1m2", q.elements.shape) if q.scheme == "hifloat4" else q.elements
    assert q.scales.tobytes() == scales.tobytes()
    assert same_bits(np.asarray(hansa.cast(codes, "float32")), elements)
    assert same_bits(hansa.dequantize(q), decoded)
    assert same_bits(hansa.dequantize(q, "bfloat16"), decoded.astype(ml_dtypes.bfloat16))
    assert same_bits(hansa.dequantize(q, "float16"), decoded.astype(np.float16))


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("rule", ["floor", "ceil"])
@pytest.mark.parametrize("scheme", MX)
def test_mx(dtype, rule, scheme):
    x = hard_values(dtype)
    check(hansa.quantize(x, scheme, rule=rule), scaled_models.mx(x.astype("f4"), scheme[-4:], rule))


@pytest.mark.parametrize("dtype", WIDE)
def test_nvfp4_and_hifloat4(dtype):
    hard = hard_values(dtype)
    for x in hard, hard[:9], hard[140:160], uneven_weights((300, 640), dtype):
        check(hansa.quantize(x, "nvfp4"), scaled_models.nvfp4(x.astype("f4")))
        check(hansa.quantize(x, "hifloat4"), scaled_models.hifloat4(x))


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize(("name", "largest"), [("e4m3", None), ("e5m2", None), ("hif8", None), ("hif8", 224)])
@pytest.mark.parametrize("shape", [(300, 333), (130, 256), (2, 129, 20001), (700, 5)])
def test_float_scales(dtype, name, largest, shape):
    x = (
        uneven_weights(shape[-2:], dtype) * np.ones(shape, dtype)
        if len(shape) > 2
        else hard_values(dtype, shape)
    )
    x[..., 3, :3] = np.nan, np.inf, -np.inf
    wide, scheme = x.astype("f4"), scaled_models.TYPES[name][0]
    top = largest or {"e4m3": 448, "e5m2": 57344, "hif8": 16}[name]
    cases = [({"scale": "channel"}, wide, (1, shape[-1])), ({"scale": "block"}, wide, (128, 128))]
    cases += [({"scale": "block", "block": (3, 50)}, wide, (3, 50)), ({}, wide.reshape(1, -1), (1, x.size))]
    cases += [({"scale": "block", "block": (1, 96)}, wide, (1, 96))] * (shape[0] == 130)
    for options, values, tile in cases[
        :: 1 if len(shape) == 2 or (dtype is np.float32 and name == "e4m3") else 9
    ]:
        check(
            hansa.quantize(x, scheme, largest=largest, **options),
            scaled_models.tiled(values, name, tile, top),
        )


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_a_block_that_is_not_finite(dtype, bad):
    x = weights((3, 64), dtype)
    x[1, 40] = bad
    for scheme, start in ("mxfp8", 96), ("mxfp6", 96), ("mxfp4", 96), ("hifloat4", 64):
        q = hansa.quantize(x, scheme)
        assert np.flatnonzero(np.isnan(hansa.dequantize(q))).tolist() == list(range(start, 128))
        bits = hansa.dtype(q.elements.dtype).bits
        assert not any(q.elements.tobytes()[start * bits // 8 : 16 * bits])
    assert q.scales[1].tolist() == [[255, 0, 0, 0]]
    with pytest.raises(hansa.ArgumentError, match="infinity or NaN"):
        hansa.quantize(x, "nvfp4")


@pytest.mark.parametrize("scheme", [*BLOCK_SCHEMES, "e4m3fn"])
def test_strides_threads_and_other_types_change_nothing(scheme):
    x = uneven_weights((1024, 1152))
    hansa.set_num_threads(1)
    first = hansa.quantize(x, scheme)
    hansa.set_num_threads(3)
    for other in x, np.asfortranarray(x), x.astype("f8"), x.repeat(2, 1)[:, ::2].reshape(4, 256, -1):
        q = hansa.quantize(other, scheme)
        assert (q.elements.tobytes(), q.scales.tobytes()) == (
            first.elements.tobytes(),
            first.scales.tobytes(),
        )
    again = hansa.quantize(-2 * x, scheme)
    assert hansa.quantize(x, scheme, out=again) is again
    assert hansa.dequantize(again).tobytes() == hansa.dequantize(first).tobytes()
    out = np.empty(x.shape[::-1], np.float16).T
    assert hansa.dequantize(first, "float16", out=out) is out
    assert np.array_equal(out, hansa.dequantize(first).astype("f2"))


@pytest.mark.parametrize(("scheme", "scale"), [("hif8", "block"), ("mxfp6", None), ("hifloat4", None)])
def test_results_too_large_for_the_cache(scheme, scale):
    part = uneven_weights((128, 1088))
    part[5, 5] = np.nan
    small = hansa.quantize(part, scheme, scale=scale)
    large = hansa.quantize(np.tile(part, (128, 1)), scheme, scale=scale)
    assert large.elements.tobytes() == small.elements.tobytes() * 128
    decoded = [hansa.dequantize(q, "bfloat16").tobytes() for q in (large, small)]
    assert decoded[0] == decoded[1] * 128


def test_hifloat4_takes_the_exact_product_of_float32():
    """Each value is beside a tie, or on it, and float32's own product would often round to the tie."""
    ties = np.arange(1, 64) / 8
    reciprocals = (1 / np.array([1.25, 1.5, 1.75])).astype(ml_dtypes.bfloat16).astype("f8")
    near = (np.minimum(np.append(ties, 7), 7) / reciprocals[:, None]).astype("f4")
    x = np.concatenate([near, np.nextafter(near, 0), -np.nextafter(near, 99)])
    check(hansa.quantize(x, "hifloat4"), scaled_models.hifloat4(x))


@pytest.mark.parametrize("name", ["e4m3", "e5m2"])
@pytest.mark.parametrize("columns", [2048, 2085])
def test_every_bfloat16_against_many_scales(name, columns):
    """Long rows go by thresholds, but for their few values that become subnormal."""
    amax = np.arange(0x3F80, 0x4000, dtype=np.uint16)[:, None]
    below = np.arange(columns, dtype=np.uint16) % (14 * 128)
    below[-5:] = np.arange(15, 40, 5) * 128
    x = (amax - below).view(ml_dtypes.bfloat16) * np.resize([1, 1, -1], columns).astype(ml_dtypes.bfloat16)
    scheme, top = scaled_models.TYPES[name][0], {"e4m3": 448, "e5m2": 57344}[name]
    check(
        hansa.quantize(x, scheme, scale="channel"),
        scaled_models.tiled(x.astype("f4"), name, (1, columns), top),
    )


def test_the_scalar_twins_agree():
    program = """if True:
        import sys, hansa
        from test_quantize import *
        for x in map(hard_values, WIDE):
            cases = [(name, {}) for name in (*MX, "nvfp4", "hifloat4")]
            for scale in "tensor", "channel", "block":
                cases += [(name, {"scale": scale}) for name in ("e5m2", "hif8")]
            for scheme, options in cases:
                x[20, 5] = 0 if scheme == "nvfp4" else np.nan
                q = hansa.quantize(x[:, 7:] if options else x, scheme, **options)
                for each in q.elements, q.scales, hansa.dequantize(q):
                    sys.stdout.buffer.write(each.tobytes())
    """
    env = os.environ | {"PYTHONPATH": os.pathsep.join([f"{ROOT}/tests/python", *sys.path])}
    assert (
        len(
            {
                subprocess.check_output([sys.executable, "-c", program], env=env | isa)
                for isa in ({}, {"HANSA_ISA": "avx2"}, {"HANSA_ISA": "scalar"})
            }
        )
        == 1
    )


def test_the_rounding_mode_is_ignored_and_kept():
    library, toward_zero = ctypes.CDLL("libm.so.6"), 0xC00 if os.uname().machine == "x86_64" else 0xC00000
    x = uneven_weights((64, 128), np.float32)

    def results():
        return [
            hansa.dequantize(hansa.quantize(x, scheme)).tobytes()
            for scheme in ("nvfp4", "e4m3fn", "hifloat4")
        ]

    expected = results()
    library.fesetround(toward_zero)
    try:
        assert (results(), library.fegetround()) == (expected, toward_zero)
    finally:
        library.fesetround(0)


def test_shapes_and_kinds():
    x = weights((2, 130, 256))
    shapes = [
        hansa.quantize(x, "e4m3fn", scale=scale).scales.shape for scale in ("tensor", "channel", "block")
    ]
    shapes += [hansa.quantize(x, scheme).scales.shape for scheme in ("mxfp4", "nvfp4", "hifloat4")]
    assert shapes == [(1,), (2, 130, 1), (2, 2, 2), (2, 130, 8), (2, 130, 16), (2, 130, 4, 4)]
    assert hansa.dequantize(hansa.quantize(np.float32(3), "e5m2")) == 3
    assert hansa.quantize(x[:, :, :0], "hif8", scale="channel").scales.min() == 1
    assert hansa.dequantize(hansa.quantize(x[:0], "nvfp4")).shape == (0, 130, 256)


def test_tensors_from_elsewhere():
    torch = pytest.importorskip("torch")
    q = hansa.quantize(torch.randn(200, 300), "float8_e4m3fn", scale="block")
    assert q.elements.dtype == torch.float8_e4m3fn
    scales = q.scales.bfloat16().T
    turned = hansa.dequantize(hansa.Quantized(q.elements.T, scales, "e4m3fn", scale="block"))
    spread = scales.float().repeat_interleave(128, 0).repeat_interleave(128, 1)[:300, :200]
    assert torch.equal(turned, q.elements.T.float() * spread)


@pytest.mark.parametrize(
    ("scheme", "options", "words"),
    [
        ("mxfp4", {}, "rows of 48 values are not whole blocks of 32"),
        ("bfloat16", {}, "no scheme is called 'bfloat16'"),
        ("nvfp4", {"scale": "tensor"}, "scales of its own"),
        ("nvfp4", {"rule": "ceil"}, "only MX has a rule"),
        ("e4m3fn", {"scale": "row"}, "scale must be"),
        ("e4m3fn", {"largest": 500}, "from 1 to 448"),
        ("e4m3fn", {"block": (4, 4)}, "only block scaling"),
        ("e4m3fn", {"scale": "block", "block": (0, 4)}, "two positive"),
    ],
)
def test_bad_arguments(scheme, options, words):
    with pytest.raises(hansa.ArgumentError, match=words):
        hansa.quantize(weights((2, 48)), scheme, **options)


def test_bad_operands():
    with pytest.raises(hansa.UnsupportedError, match="int32"):
        hansa.quantize(np.zeros(32, np.int32), "mxfp8")
    q = hansa.quantize(weights((2, 64)), "mxfp8")
    with pytest.raises(hansa.ArgumentError, match=r"must be float8_e8m0fnu\[2, 2\]"):
        hansa.dequantize(hansa.Quantized(q.elements, q.scales[:1], "mxfp8"))
    with pytest.raises(hansa.ArgumentError, match="needs a global_scale"):
        hansa.dequantize(hansa.Quantized(q.elements, q.scales, "nvfp4"))
    with pytest.raises(hansa.ArgumentError, match="must be float4_e2m1fn"):
        hansa.dequantize(hansa.Quantized(q.elements, q.scales, "mxfp4"))

import math

import ml_dtypes
import numpy as np
import pytest

import hansa
from cast_figures import digest
from strided import same_bits, sliced

# Digests of what CANN's own programs give, but for NC1HWC0_C04, which none of them converts.
KNOWN = [
    ("NHWC", (2, 3, 18, 21), "FLOAT16", "FRACTAL_NZ", 16, 1, "653f7f5d024d137a"),
    ("ND", (2, 19, 37), "INT32", "FRACTAL_NZ_C0_2", 2, 1, "d5425929c982e6bb"),
    ("ND", (2, 19, 37), "INT32", "FRACTAL_NZ_C0_4", 4, 1, "0d610c2ad26684ff"),
    ("ND", (2, 19, 37), "INT32", "FRACTAL_NZ_C0_8", 8, 1, "badf52a449e08b50"),
    ("ND", (2, 19, 37), "INT32", "FRACTAL_NZ_C0_16", 16, 1, "be5e9085c6364f70"),
    ("ND", (2, 19, 37), "INT32", "FRACTAL_NZ_C0_32", 32, 1, "60487dadba1cc9ce"),
    ("ND", (19, 130), "FLOAT4_E2M1", "FRACTAL_NZ", 64, 1, "3b5994d26110718a"),
    ("ND", (2, 19, 70), "FLOAT4_E2M1", "FRACTAL_NZ_C0_32", 32, 1, "6b111c96895753f2"),
    ("HWCN", (5, 7, 19, 3), "FLOAT16", "CHWN", None, 1, "db70527951076f09"),
    ("NHWC", (2, 4, 8, 32), "FLOAT16", "NC1HWC0", 16, 1, "853cd76b777fec44"),
    ("NHWC", (2, 5, 7, 3), "FLOAT16", "NC1HWC0_C04", 4, 1, "06ff79b6cbe0d8b2"),
    ("HWCN", (3, 2, 8, 48), "INT8", "FRACTAL_Z", 32, 6, "b69d945d707ffc16"),
    ("ND", (35, 21), "INT8", "FRACTAL_Z", 32, 1, "5dd737d95f6d04e2"),
    ("NDHWC", (2, 3, 4, 5, 35), "FLOAT", "NDC1HWC0", 8, 1, "a90555d46c10d53f"),
    ("DHWCN", (4, 3, 2, 35, 21), "FLOAT", "FRACTAL_Z_3D", 8, 1, "a4bf7390bd452297"),
    ("DHWCN", (4, 3, 2, 12, 60), "FLOAT16", "FRACTAL_Z_3D", 16, 10, "83573a9a5cc999a3"),
    ("HWCN", (3, 2, 35, 2), "FLOAT", "C1HWNCoC0", 16, 1, "d8edb317c15e0f7a"),
    ("HWCN", (7, 3, 1, 21), "FLOAT", "FRACTAL_Z_C04", 16, 1, "a0f48a5065c20c45"),
    ("DHWNC", (4, 3, 2, 35, 21), "INT8", "FRACTAL_Z_3D_TRANSPOSE", 32, 1, "d8227846bcdeb596"),
    ("ND", (2, 3, 35, 19), "FLOAT", "FRACTAL_ZZ", 16, 1, "7ac90dca498c961b"),
    ("HWCN", (3, 3, 35, 21), "INT8", "FRACTAL_Z_WINO", 32, 1, "1f8df60a130ff91a"),
    ("HWCN", (3, 2, 1, 35), "INT8", "C1HWC0", 32, 1, "8fbb4f1135f78186"),
]


@pytest.mark.parametrize(("plain", "shape", "dtype", "tiled", "c0", "groups", "expected"), KNOWN)
def test_canns_bytes(plain, shape, dtype, tiled, c0, groups, expected):
    counting = np.arange(1, math.prod(shape) + 1, dtype="u4").reshape(shape)
    x = hansa.Tensor(hansa.cast(counting, f"uint{hansa.dtype(dtype).bits}").tobytes(), dtype, shape)
    y = hansa.to_format(x, plain, tiled, c0=c0, groups=groups)
    assert digest(y) == expected
    assert hansa.to_format(y, tiled, plain, shape=shape, c0=c0, groups=groups).tobytes() == x.tobytes()


def up(a, b):
    return -(-a // b)


def fractal_z(lengths, indexes, c0, groups):
    (N, C, D, H, W), (n, c, d, h, w) = lengths, indexes
    filters = N // groups
    sharing = min(groups, math.lcm(c0 // math.gcd(C, c0), 16 // math.gcd(filters, 16)))
    C1, N1 = up(sharing * C, c0), up(sharing * filters, 16)
    g = n // filters
    c, n = g % sharing * C + c, g % sharing * filters + n % filters
    outer = (((g // sharing * D + d) * C1 + c // c0) * H + h) * W + w
    return (up(groups, sharing) * D * C1 * H * W, N1, 16, c0), (outer, n // 16, n % 16, c % c0)


def index_map(name, lengths, indexes, c0, groups):
    """The tiled shape, and each element's index in it."""
    (N, C, D, H, W), (n, c, d, h, w) = lengths, indexes
    C1, N1, k = up(C, c0), up(N, 16), (h * W + w) * 4 + c
    if name == "FRACTAL_Z_3D_TRANSPOSE":
        return fractal_z((C, N, D, H, W), (c, n, d, h, w), c0, groups)
    if name in ("FRACTAL_Z", "FRACTAL_Z_3D"):
        return fractal_z(lengths, indexes, c0, groups)
    return {
        "NC1HWC0": ((N, C1, H, W, c0), (n, c // c0, h, w, c % c0)),
        "NDC1HWC0": ((N, D, C1, H, W, c0), (n, d, c // c0, h, w, c % c0)),
        "C1HWNCoC0": ((C1, H, W, N, c0, c0), (c // c0, h, w, n, c % c0, c % c0)),
        "FRACTAL_Z_C04": ((up(4 * H * W, c0), N1, 16, c0), (k // c0, n // 16, n % 16, k % c0)),
        "FRACTAL_Z_WINO": (
            (C1, N1, 2, H * W, 8, c0),
            (c // c0, n // 16, n // 8 % 2, h * W + w, n % 8, c % c0),
        ),
        "C1HWC0": ((up(N, c0), H, W, c0), (n // c0, h, w, n % c0)),
    }[name]


def check_both_ways(random, x, plain, tiled, shape, index, **options):
    expected = np.zeros(shape, x.dtype)
    expected[index] = x
    assert hansa.format_shape(x.shape, x.dtype, plain, tiled, **options) == shape
    assert same_bits(hansa.to_format(x, plain, tiled, **options), expected)
    assert same_bits(
        hansa.to_format(x, plain, tiled, out=sliced(random, shape, x.dtype), **options), expected
    )
    padded_with_noise = sliced(random, shape, x.dtype)
    back = hansa.to_format(padded_with_noise, tiled, plain, shape=x.shape, **options)
    assert same_bits(back, padded_with_noise[index])


FLAT = ["NCHW", "NHWC", "HWCN", "CHWN"]
DEEP = ["NCDHW", "NDHWC", "DHWCN", "DHWNC"]


@pytest.mark.parametrize(
    "tiled",
    [
        "NC1HWC0",
        "NDC1HWC0",
        "FRACTAL_Z",
        "FRACTAL_Z_3D",
        "FRACTAL_Z_3D_TRANSPOSE",
        "C1HWNCoC0",
        "FRACTAL_Z_C04",
        "FRACTAL_Z_WINO",
        "C1HWC0",
    ],
)
def test_formats_with_named_axes(tiled):
    random = np.random.default_rng(0)
    for dtype in ["u1", "f2", "f4", "i8"] * 8:
        plain = str(random.choice(DEEP if "D" in tiled else FLAT))
        groups = int(random.choice([1, 2, 3, 20])) if tiled in ("FRACTAL_Z", "FRACTAL_Z_3D") else 1
        c0 = int(random.choice([4, 8, 16] if tiled != "NC1HWC0" else [1, 3, 16, 32]))
        channels = {"FRACTAL_Z_C04": 4, "C1HWC0": 1}.get(tiled, 36)
        most = {"N": 36 // groups + 1, "C": channels, "D": 3, "H": 3, "W": 5}
        shape = [int(random.integers(1, most[axis] + 1)) * (groups if axis == "N" else 1) for axis in plain]
        lengths, indexes = (
            dict(zip(plain, shape, strict=True)),
            dict(zip(plain, np.indices(shape), strict=True)),
        )
        named = [lengths.get(axis, 1) for axis in "NCDHW"], [indexes.get(axis, 0) for axis in "NCDHW"]
        x = sliced(random, shape, dtype)
        check_both_ways(random, x, plain, tiled, *index_map(tiled, *named, c0, groups), c0=c0, groups=groups)


@pytest.mark.parametrize(
    "tiled", ["FRACTAL_NZ", "FRACTAL_ZZ", *(f"FRACTAL_NZ_C0_{c0}" for c0 in (2, 4, 8, 16, 32))]
)
def test_matrix_formats(tiled):
    random = np.random.default_rng(0)
    for dtype in ["u1", "f2", "f4", "c16"] * 5:
        shape = tuple(int(random.integers(1, most)) for most in (3, 3, 40, 70))[random.integers(4) :]
        c0 = int(tiled.split("_")[-1]) if "C0" in tiled else 32 if dtype == "u1" else 16
        *batch, R, K = (1, *shape)[len(shape) > 1 :]
        *b, r, k = (0, *np.indices(shape))[len(shape) > 1 :]
        if tiled == "FRACTAL_ZZ":
            tiles = (*batch, up(R, c0), up(K, c0), c0, c0), (*b, r // c0, k // c0, r % c0, k % c0)
        else:
            tiles = (*batch, up(K, c0), up(R, 16), 16, c0), (*b, k // c0, r // 16, r % 16, k % c0)
        check_both_ways(random, sliced(random, shape, dtype), "ND", tiled, *tiles)


@pytest.mark.parametrize("formats", [FLAT, DEEP, ["NC", "CN"]])
def test_plain_formats_are_transposes(formats):
    for source in formats:
        x = sliced(np.random.default_rng(0), (3, 19, 5, 7, 2)[: len(source)], "f2")
        for target in formats:
            assert same_bits(hansa.to_format(x, source, target), x.transpose([*map(source.index, target)]))


def test_a_formats_value_can_carry_c0_and_groups():
    x = sliced(np.random.default_rng(0), (8, 4, 3, 2), "f4")
    carrying = hansa.cann.make_format("FRACTAL_Z", 2, 4)
    assert same_bits(
        hansa.to_format(x, "NCHW", carrying), hansa.to_format(x, "NCHW", "FRACTAL_Z", c0=8, groups=2)
    )


def test_nibbles_in_rows_of_odd_length():
    values = np.random.default_rng(0).integers(0, 16, (19, 67), np.uint8).view(ml_dtypes.float4_e2m1fn)
    packed = hansa.cast(values, "e2m1")
    tiled = hansa.to_format(packed, "ND", "FRACTAL_NZ")
    assert tiled.tobytes() == hansa.cast(hansa.to_format(values, "ND", "FRACTAL_NZ"), "e2m1").tobytes()
    assert hansa.to_format(tiled, "FRACTAL_NZ", "ND", shape=(19, 67)).tobytes() == packed.tobytes()


def test_empty_tensors():
    assert hansa.to_format(np.ones((0, 5), "f2"), "ND", "FRACTAL_NZ").shape == (1, 0, 16, 16)
    assert same_bits(
        hansa.to_format(np.ones((1, 0, 1, 1), "f2"), "NCHW", "FRACTAL_Z_C04"), np.zeros((1, 1, 16, 16), "f2")
    )


def test_every_format_without_a_layout_says_so():
    names = [each for each in hansa.cann.FORMATS if each.kind not in ("plain", "tiled", "tiled-inferred")]
    assert len(names) == 26
    for name in names:
        for formats in ("NCHW", name), (name, "NCHW"):
            with pytest.raises(hansa.Error, match=r"has no (published )?layout"):
                hansa.to_format(np.ones((1, 1, 1, 1), "f2"), *formats)


@pytest.mark.parametrize(
    ("shape", "formats", "options", "words"),
    [
        ((2, 3, 4), ("NCHW", "NC1HWC0"), {}, "rank 3, but NCHW needs 4"),
        ((), ("ND", "FRACTAL_NZ"), {}, "rank is 0"),
        ((2, 3, 4, 5), ("ND", "NC1HWC0"), {}, "named axes"),
        ((2, 3, 2, 4, 5), ("NCDHW", "NC1HWC0"), {}, "D is 2"),
        ((2, 3, 2, 4, 5), ("NCDHW", "NHWC"), {}, "D is 2"),
        ((2, 5, 4, 5), ("NCHW", "FRACTAL_Z_C04"), {}, "C is 5, .* at most 4"),
        ((2, 2, 4, 5), ("NCHW", "C1HWC0"), {}, "C is 2"),
        ((5, 2, 4, 5), ("NCHW", "FRACTAL_Z"), {"groups": 2}, "do not divide"),
        ((4, 2, 4, 5), ("NCHW", "NC1HWC0"), {"groups": 2}, "no groups"),
        ((4, 2, 4, 5), ("NCHW", "FRACTAL_Z:4"), {"groups": 2}, "groups is 2, but"),
        ((4, 5), ("ND", "FRACTAL_NZ_C0_16"), {"c0": 8}, "c0 is 8, but"),
        ((4, 5), ("ND", "FRACTAL_NZ"), {"c0": 0}, "at least 1"),
        ((4, 5), ("ND", "FRACTAL_NZ"), {"shape": (4, 5)}, "the result has the shape"),
        ((4, 5), ("ND", "FRACTAL_NZ"), {"out": np.zeros((1, 1, 16, 8), "f2")}, "c0 = 16"),
        ((1, 1, 16, 16), ("FRACTAL_NZ", "ND"), {}, "pass it as shape"),
        ((1, 1, 16, 16), ("FRACTAL_NZ", "ND"), {"shape": (17, 16)}, r"\[1, 2, 16, 16\]"),
        ((1, 1, 16, 16), ("FRACTAL_NZ", "FRACTAL_ZZ"), {}, "both tiled"),
    ],
)
def test_to_format_refuses(shape, formats, options, words):
    with pytest.raises(hansa.Error, match=words):
        hansa.to_format(np.ones(shape, "f2"), *formats, **options)

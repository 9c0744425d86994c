import ml_dtypes
import numpy as np
import pytest

import hansa
from strided import random_shape, same_bits, sliced


def test_zero_picks_src0():
    tensor = np.array([[1, 2], [3, 4]], "f2")
    mask = np.array([[0, 7, 1], [255, 0, 0]], "u1")
    assert hansa.select(tensor, 9, mask).tolist() == [[1, 9], [9, 4]]
    assert hansa.select(9, tensor, mask).tolist() == [[9, 2], [3, 9]]
    assert hansa.select(tensor, -np.inf, mask, out=tensor) is tensor
    assert tensor.tolist() == [[1, -np.inf], [-np.inf, 4]]
    assert mask.tolist() == [[0, 7, 1], [255, 0, 0]]


@pytest.mark.parametrize("seed", range(10))
def test_select_agrees_with_numpy(seed):
    random = np.random.default_rng(seed)
    for dtype in ["u1", "f2", "f4", "c8"] * 20:
        shape = random_shape(random, 4, 20_000) or (2,)
        mask_type = np.dtype(random.choice(["?", "i1", "u1", "i2", "u2", "i4", "u4"]))
        mask = sliced(random, (*shape[:-1], shape[-1] + int(random.choice([0, 0, 1, 32]))), mask_type)
        mask[random.random(mask.shape) < 0.5] = 0
        sources = [
            sliced(random, shape, dtype),
            sliced(random, shape if random.random() < 0.4 else (), dtype),
        ]
        sources = sources[:: random.choice([1, -1])]
        expected = np.where(mask.view(f"u{mask.itemsize}")[..., : shape[-1]], sources[1], sources[0])
        assert same_bits(hansa.select(*sources, mask), expected)
        out = sliced(random, shape, dtype) if seed % 2 else max(sources, key=np.ndim)
        assert same_bits(hansa.select(*sources, mask, out=out), expected)


def test_only_the_number_of_rows_must_agree():
    values = np.arange(12, dtype="i4").reshape(2, 3, 2)
    mask = np.eye(6, 4, dtype=bool)
    assert same_bits(hansa.select(values, -1, mask), np.where(mask[:, :2].reshape(2, 3, 2), -1, values))
    mask = np.eye(6, 4, dtype=bool).reshape(2, 3, 4).transpose(1, 0, 2)
    assert same_bits(hansa.select(values, -1, mask), np.where(mask[..., :2].reshape(2, 3, 2), -1, values))


def test_two_scalars_take_the_masks_shape_unless_one_has_its_own():
    mask = np.array([[0, 1 << 31]], "u4")
    assert same_bits(hansa.select(np.float16(1), 2, mask), np.array([[1, 2]], "f2"))
    assert same_bits(hansa.select(np.ones((1, 1), "f2"), 2, mask), np.array([[1]], "f2"))
    assert same_bits(hansa.select(np.ones(1, "f2"), 2, mask.T), np.array([[1], [2]], "f2"))


@pytest.mark.parametrize(
    ("dtype", "number", "expected"),
    [
        (ml_dtypes.bfloat16, 1 + 2**-8 + 2**-30, 1 + 2**-7),
        (ml_dtypes.float4_e2m1fn, 2.6, 3),
        (ml_dtypes.int4, -8, -8),
        ("u8", (1 << 64) - 1, (1 << 64) - 1),
        ("i8", -(1 << 63), -(1 << 63)),
        ("i2", 3.0, 3),
        ("f4", 1 << 100, 2.0**100),
        ("f4", np.float64(0.5), 0.5),
        ("?", True, True),
        ("c8", 1j, 1j),
    ],
)
def test_a_number_takes_the_tensors_type(dtype, number, expected):
    assert same_bits(hansa.select(np.zeros(2, dtype), number, np.ones(2, bool)), np.full(2, expected, dtype))


@pytest.mark.parametrize(
    ("src0", "src1", "mask", "words"),
    [
        (np.ones(4, "u1"), -1, np.ones(4, "?"), "uint8 cannot hold"),
        (np.ones(4, "i8"), 1 << 63, np.ones(4, "?"), "int64 cannot hold"),
        (np.ones(4, "i4"), 0.5, np.ones(4, "?"), "int32 cannot hold"),
        (np.ones(4, "i4"), np.nan, np.ones(4, "?"), "int32 cannot hold"),
        (np.ones(4, "f4"), 1j, np.ones(4, "?"), "complex"),
        (np.ones(4, "f4"), np.ones(4, "f2"), np.ones(4, "?"), "the same type"),
        (np.ones((2, 4), "f4"), np.ones(4, "f4"), np.ones((2, 4), "?"), "scalar or have the shape"),
        (np.ones(4, "f4"), 0, np.ones(3, "?"), "at least as long"),
        (np.ones((2, 4), "f4"), 0, np.ones(8, "?"), "as many rows"),
        (np.ones(4, "f4"), 0, np.ones(4, "f4"), "the mask is float32"),
        (np.ones(4, "f4"), 0, np.ones(4, "i8"), "the mask is int64"),
        (np.ones(4, "c16"), 0, np.ones(4, "?"), "1, 2, 4 or 8 bytes"),
        (1, 2, np.ones(4, "?"), "no type"),
    ],
)
def test_select_refuses(src0, src1, mask, words):
    with pytest.raises(hansa.Error, match=words):
        hansa.select(src0, src1, mask)


# The figures are those of CANN's own function.
@pytest.mark.parametrize(
    ("tensor", "mask", "mask_size", "reuse", "sizes", "fits"),
    [
        ((8, 128), (8, 128), 1, False, (2560, 2560), True),
        ((8, 128), (8, 160), 1, True, (2560, 2560), True),
        ((8, 128), (8, 160), 1, False, (3584, 3584), True),
        ((128, 128), (128, 128), 1, True, (8704, 33280), True),
        ((128, 128), (128, 160), 1, False, (25088, 49664), True),
        ((1, 16), (1, 16), 1, True, (1024, 1024), False),
        ((1, 16), (1, 32), 1, False, (1056, 1056), True),
        ((1, 4112), (1, 4112), 2, False, (8704, 8768), True),
        ((33, 48), (33, 64), 4, False, (10048, 10048), True),
        ((16384, 16384), (16384, 16400), 4, False, (1073750528, 1610613248), True),
        ((2, 4, 128), (2, 4, 160), 1, False, (3584, 3584), True),
        ((8, 128), (8, 1), 1, False, (2560, 2560), False),
        ((8, 128), (8, 96), 1, False, (3584, 3584), False),
        ((8, 128), (4, 160), 1, False, (3584, 3584), False),
        ((7, 13), (7, 15), 1, False, (1120, 1120), False),
        ((1,), (1, 32), 1, False, (1056, 1056), False),
        ((0, 16), (0, 32), 1, False, (1024, 1024), True),
    ],
)
def test_what_an_npu_asks_for(tensor, mask, mask_size, reuse, sizes, fits):
    for sources in (tensor, (1,)), ((), tensor):
        operands = *sources, 2, mask, mask_size
        assert hansa.select_tmp_size(*operands, reuse) == sizes
        assert (
            hansa.select_min_tmp_size(*operands, reuse),
            hansa.select_max_tmp_size(*operands, reuse),
        ) == sizes
        assert hansa.select_fits_device(*operands) is fits


@pytest.mark.parametrize(
    ("operands", "words"),
    [
        (((8, 32), (8, 32), 2, (8, 32), 1), "one source must be a scalar"),
        (((8, 32), (), 2, (1, 1), 1), "mask cannot be a scalar"),
        (((8, 32), (), 8, (8, 32), 1), "value size is 8"),
        (((8, 32), (), 2, (8, 32), 3), "element size is 3"),
        (((1 << 16, 1 << 15), (), 2, (1 << 16, 1 << 15), 1), "32 bits"),
        (((1 << 15, 1 << 15), (), 2, (1 << 15, 1 << 16), 4), "32 bits"),
    ],
)
def test_a_size_that_would_mean_nothing_is_refused(operands, words):
    with pytest.raises(hansa.ArgumentError, match=words):
        hansa.select_tmp_size(*operands, False)

import numpy as np
import pytest

import hansa
from strided import anywhere_in, random_array, random_shape, same_bits, sliced

TYPES = ["u1", "f2", "f4", "i8", "c16"]


@pytest.mark.parametrize("seed", range(10))
def test_copy_agrees_with_numpy(seed):
    random = np.random.default_rng(seed)
    for dtype in TYPES * 20:
        shape = random_shape(random, random.choice([3, 6, 32]), 20_000)
        src, dst = sliced(random, shape, dtype), sliced(random, shape, dtype)
        assert hansa.copy(dst, src) is dst
        assert same_bits(dst, src)


@pytest.mark.parametrize("seed", range(10))
def test_overlap_is_as_through_a_temporary_and_the_last_index_wins(seed):
    random = np.random.default_rng(seed)
    for dtype in TYPES * 20:
        shape = random_shape(random, 4, 500)
        buffer = random_array(random, [random.choice([40, 5000])], dtype)
        (dst, written), (src, read) = anywhere_in(random, buffer, shape), anywhere_in(random, buffer, shape)
        expected = buffer.copy()
        for to, source in zip(np.ravel(written), np.ravel(read), strict=True):
            expected[to : to + 1] = buffer[source : source + 1]
        hansa.copy(dst, src)
        assert same_bits(buffer, expected)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_matrix_is_transposed_in_place(threads):
    hansa.set_num_threads(threads)
    matrix = random_array(np.random.default_rng(0), (2051, 2051), "u2")
    expected = matrix.T.copy()
    assert same_bits(hansa.copy(matrix, matrix.T), expected)


def test_a_destination_that_repeats_costs_only_its_memory():
    cell = np.zeros(1, "i4")
    shape = (1 << 20, 1 << 20)
    hansa.copy(
        np.lib.stride_tricks.as_strided(cell, shape, (0, 0)),
        np.broadcast_to(np.arange(1 << 20, dtype="i4"), shape),
    )
    assert cell[0] == (1 << 20) - 1


def test_repetition_costs_nothing_in_shared_or_uneven_buffers():
    buffer, half = np.arange(1 << 20, dtype="i4"), 1 << 19
    hansa.view_copy(buffer, [half, half], [0, 1], 0, buffer, [half, half], [1, 1], 0)
    assert np.array_equal(buffer[:half], np.arange(half) + half - 1)
    uneven = np.zeros((4, 4), "i4")[:, :3]
    assert hansa.view_copy(uneven, [1 << 60], [0], 4, buffer, [1 << 60], [0], 0)[1, 1] == half - 1


@pytest.mark.parametrize(
    ("dst", "src", "words"),
    [
        (np.zeros(3, "f4"), np.ones(3, "i4"), "the same type"),
        (np.zeros((2, 3)), np.ones(3), "the same shape"),
        (np.broadcast_to(np.zeros(1), 3), np.ones(3), "dst is read-only"),
        (np.zeros(3), [1.0, 2.0, 3.0], "src: expected an array"),
    ],
)
def test_copy_refuses(dst, src, words):
    with pytest.raises(hansa.ArgumentError, match=words):
        hansa.copy(dst, src)
    assert not dst.any()


@pytest.mark.parametrize("seed", range(5))
def test_view_copy_follows_its_formula(seed):
    random = np.random.default_rng(seed)
    for dtype in TYPES * 10:
        size = random_shape(random, 8, 200) or (1,)
        strides = random.integers(0, 9, (2, len(size)))
        offsets = random.integers(0, 5, 2)
        places = offsets[:, None] + strides @ np.indices(size).reshape(len(size), -1)
        # Buffers with one axis have even gaps, and those with two may not.
        dst, src = (
            sliced(random, (int(end) // 2 + 1, 2) if seed % 2 else (int(end) + 1,), dtype)
            for end in places.max(axis=1)
        )
        expected, flat = dst.flatten(), src.flatten()
        for to, source in places.T:
            expected[to : to + 1] = flat[source : source + 1]
        wrap = [lambda x: np.array(x).tolist(), lambda x: np.array(x, "i4"), lambda x: np.array(x, "i8")][
            seed % 3
        ]
        result = hansa.view_copy(
            dst, wrap(size), wrap(strides[0]), offsets[0], src, size, wrap(strides[1]), wrap(offsets[1])
        )
        assert result is dst
        assert same_bits(dst.flatten(), expected)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"dst_offset": 1}, "dst: .* reaches element 9, but its buffer holds 9"),
        ({"src": np.ones(7, "f4")}, "src: .* reaches element 8, but its buffer holds 7"),
        ({"src_stride": [1 << 62, 1]}, "src: .* overflow.* 9223372036854775"),
        ({"src_stride": [1 << 63, 1]}, "src_stride does not fit"),
        ({"src_stride": [3, -1]}, "src_stride .* negative"),
        ({"dst_offset": -1}, "dst_offset .* negative"),
        ({"dst_size": [9, 1]}, "axis 0 .* 9 in dst_size, but 3 in src_size"),
        ({"dst_stride": [1]}, "rank 2, but dst_stride gives 1"),
        ({"dst_size": [1] * 9}, "1 to 8"),
        ({"dst_size": []}, "1 to 8"),
        ({"dst_offset": [0, 0]}, "must have one"),
        ({"src": np.ones(9, "i4")}, "the same type"),
        ({"src_size": np.array([3, 3], "i2")}, "int32 or int64"),
        ({"src_size": np.array([3, 3], "i4"), "dst_size": np.array([3, 3], "i8")}, "must have the same type"),
        ({"src_size": [3.0, 3.0]}, "whole number"),
    ],
)
def test_view_copy_refuses_before_it_writes(changes, words):
    operands = {"dst": np.zeros(9, "f4"), "src": np.ones(9, "f4")}
    for side in "dst", "src":
        operands |= {f"{side}_size": [3, 3], f"{side}_stride": [3, 1], f"{side}_offset": 0}
    with pytest.raises(hansa.ArgumentError, match=words):
        hansa.view_copy(**operands | changes)
    assert not operands["dst"].any()


def test_an_empty_view_has_no_bounds():
    dst = np.zeros(4, "f4")
    hansa.view_copy(dst, [0, 9], [9, 1], 100, np.ones(0, "f4"), [0, 9], [9, 1], 100)
    assert not dst.any()

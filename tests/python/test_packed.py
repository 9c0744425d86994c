import copy
import gc
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest

import hansa

BFLOAT16 = ml_dtypes.bfloat16


def weights(*shape, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) / 20).astype(BFLOAT16)


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("shape", [(), (0,), (7,), (0, 5), (5, 0), (1, 1), (33, 577), (3, 40, 64)])
def test_any_shape_comes_back(shape):
    weight = weights(*shape)
    packed = hansa.pack(weight)
    assert (packed.shape, packed.dtype) == (shape, "bfloat16")
    assert packed.nbytes <= weight.nbytes
    assert_same_bits(packed.unpack(), np.asarray(weight))


def test_weights_shrink_and_noise_stays_plain():
    weight = weights(512, 1024)
    weight.view(np.uint16)[3, :6] = 0x7FC1, 0xFFFF, 0x7F80, 0xFF80, 0x8000, 0x0001
    noise = np.random.default_rng(0).permutation(1 << 16).astype(np.uint16).view(BFLOAT16).reshape(256, 256)
    assert hansa.pack(weight).nbytes < 0.755 * weight.nbytes
    assert hansa.pack(noise).nbytes == noise.nbytes
    for each in weight, noise, weight.T[::-2]:
        assert_same_bits(hansa.pack(each).unpack(), each)


def test_it_does_not_keep_the_original():
    weight = weights(64, 64)
    packed, expected, alive = hansa.pack(weight), weight.copy(), weakref.ref(weight)
    weight[:] = 0
    del weight
    gc.collect()
    assert alive() is None
    for each in packed, copy.deepcopy(packed), pickle.loads(pickle.dumps(packed)):
        assert_same_bits(each.unpack(), expected)


def test_chosen_rows():
    weight = weights(100, 72)
    packed, rows = hansa.pack(weight), np.array([[99, 0], [17, 17]])
    assert_same_bits(packed.unpack(rows), weight[rows])
    with pytest.raises(IndexError, match="index 100 is out of range"):
        packed.unpack(rows + 1)


@pytest.mark.parametrize("batch", [(), (0,), (1,), (4,), (3, 43)])
@pytest.mark.parametrize("dtype", [BFLOAT16, np.float32])
def test_a_product_is_close_to_float64(batch, dtype):
    weight, bias, x = weights(150, 333), weights(150, seed=1), weights(*batch, 333, seed=2).astype(dtype)
    packed = hansa.pack(weight)
    exact = x.astype(float) @ weight.astype(float).T + bias.astype(float)
    singles = hansa.linear(x, packed, bias, out=np.empty((*batch, 150), np.float32))
    np.testing.assert_allclose(singles, exact, rtol=0, atol=2e-7)
    assert_same_bits(hansa.linear(x, packed, bias), singles.astype(dtype))


def test_every_thread_count_gives_the_same_bytes():
    packed = hansa.pack(weights(3000, 1000))
    for tokens in 1, 20:
        results = set()
        for threads in 1, 2, 7:
            hansa.set_num_threads(threads)
            results.add(hansa.linear(weights(tokens, 1000).astype(np.float32), packed).tobytes())
        assert len(results) == 1


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda _: hansa.pack(np.ones((4, 8), np.float32)), hansa.UnsupportedError, "weight is float32"),
        (lambda _: hansa.pack([[1.0]]), hansa.ArgumentError, "weight: expected an array"),
        (lambda _: hansa.linear(weights(8), weights(4, 8)), hansa.ArgumentError, r"hansa.pack\(\)"),
        (lambda packed: hansa.linear(weights(9), packed), hansa.ArgumentError, "last axes"),
        (lambda packed: hansa.linear(np.ones(8), packed), hansa.UnsupportedError, "x is float64"),
        (lambda packed: hansa.linear(weights(8), packed, weights(8)), hansa.ArgumentError, "the bias"),
        (lambda packed: hansa.linear(weights(8), packed, out=weights(8)), hansa.ArgumentError, "the output"),
        (lambda _: hansa.linear(weights(8), hansa.pack(weights(8))), hansa.ArgumentError, "a matrix"),
    ],
)
def test_errors_name_their_cause(call, kind, words):
    with pytest.raises(kind, match=words):
        call(hansa.pack(weights(4, 8)))

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import hansa
from helpers import uneven_weights, weights

TYPES = [ml_dtypes.bfloat16, np.float16, np.float32, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


def round_trip(values):
    archive = hansa.compress(values, best=True)
    assert hansa.decompress(archive).tobytes() == values.tobytes()
    assert len(archive) <= len(hansa.compress(values))
    return len(archive)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(601, 517), (300, 100, 3, 3), (3, 1, 300, 400)])
def test_scales_cost_little(dtype, shape):
    values = uneven_weights((900, 400) if shape[0] == 3 else shape, dtype).reshape(shape)
    without_scales = len(hansa.compress(np.random.default_rng(0).permutation(values.ravel())))
    assert round_trip(values) < without_scales - values.size * 0.2 / 8
    if dtype is ml_dtypes.bfloat16:
        assert len(hansa.compress(values)) < without_scales - values.size * 0.3 / 8


def test_noise_reaches_its_entropy():
    values = weights((2500, 1001))
    shares = np.bincount(values.view(np.uint16).ravel()) / values.size
    entropy = -sum(shares[shares > 0] * np.log2(shares[shares > 0]))
    assert round_trip(values) * 8 / values.size < entropy + 0.03


def test_columns_that_prefer_a_sign():
    values = weights((1000, 300), np.float32)
    leaning = values + np.linspace(-0.04, 0.04, 300, dtype=np.float32)
    assert round_trip(leaning) < round_trip(values) - values.size * 0.2 / 8


@pytest.mark.parametrize("dtype", TYPES)
def test_every_kind_of_value_survives(dtype):
    random = np.random.default_rng(0)
    values = uneven_weights((700, 333), dtype)
    bits = values.view(f"u{values.itemsize}")
    bits[::50, ::3] = random.integers(0, 256**values.itemsize, (14, 111), bits.dtype)
    bits[5], bits[:, 7] = 0, 0
    bits[random.random(bits.shape) < 0.1] = 0
    assert round_trip(values) < len(hansa.compress(values))
    for odd in np.abs(values), values.ravel()[:-1], values.reshape(-1, 3), values.reshape(2, -1), values.T:
        round_trip(odd)
    round_trip(random.integers(0, 256, 1 << 17, np.uint8).view(dtype))


def test_slices_across_models(here):
    values = uneven_weights((3001, 1500))
    hansa.save_file({"a": values, "b": values}, "model.hansa", best=True)
    assert os.path.getsize("model.hansa") < values.nbytes * 0.67
    with hansa.safe_open("model.hansa") as file:
        for name in "ab":
            for index in np.s_[3000], np.s_[1390:1400, 7:], np.s_[::-700]:
                assert file.get_slice(name)[index].tobytes() == values[index].tobytes()


def test_every_isa_and_thread_count_gives_the_same_bytes(here):
    old = uneven_weights((2500, 1001), np.float32)
    old[:1000] += old[0]
    np.save("old.npy", old)
    program = """if True:
        import sys, numpy as np, hansa
        old = np.load("old.npy")
        new = np.where(np.arange(old.size).reshape(old.shape) % 97 * old > 0.5, old * 1.01, old)
        for values, base in (old, None), (old.astype("f2"), None), (new, old), (old * 1.001, old):
            archive = hansa.compress(values, best=True, base=base)
            assert np.array_equal(hansa.decompress(archive, base=base), values)
            sys.stdout.buffer.write(archive)
    """
    settings = {"HANSA_THREADS": "1"}, {"HANSA_ISA": "avx2"}, {"HANSA_THREADS": "3", "HANSA_ISA": "scalar"}
    assert (
        len(
            {
                subprocess.check_output([sys.executable, "-c", program], env=os.environ | each)
                for each in settings
            }
        )
        == 1
    )

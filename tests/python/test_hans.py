import hashlib

import ml_dtypes
import numpy as np
import pytest

import hansa
from helpers import weights

TYPES = [np.float16, ml_dtypes.bfloat16, np.float32]

# count, width, spread, pdf, size of fixed, max_cores, reshuff, bytes spilled, and the three digests.
# The seed is the row's number. The first five agree with Ascend's own generator of test data.
VECTORS = """
32768 2 8 own 32768 1 0 0 39e06c6506b1fbca 27fa40d13a68f5a3 e3b0c44298fc1c14
65536 4 8 own 65536 1 0 0 f96d9dab2728dcba 87b000bd8a543fe3 e3b0c44298fc1c14
262144 2 20 own 262144 1 0 0 a291306351edad97 3149433169929069 e3b0c44298fc1c14
65536 2 1 own 65536 1 0 0 8de402cbafebaa93 89f3589458119982 e3b0c44298fc1c14
65536 4 60 own 131072 1 0 0 1e1bd085204c9ebb 2f25370aa62acaa6 e3b0c44298fc1c14
33088 2 8 own 65536 48 0 0 029901c1453ad4e8 c73f0668593c7b00 e3b0c44298fc1c14
200000 2 8 own 200000 48 0 0 07c76b7ecdec0b59 658c244a2a35e66a e3b0c44298fc1c14
200000 4 8 own 300000 48 1 0 f979f277577d06c3 66853d8aefaa8441 e3b0c44298fc1c14
4194304 2 8 own 2097152 48 0 0 c7c4e5313074614c 9afb5b12a9c8c36c e3b0c44298fc1c14
4194304 2 20 own 2097152 40 0 589824 7acd0de30f2f1e8e 004e073e9fc71363 339f6c3ce4697623
1048576 4 20 own 419432 48 0 524288 805c2029dec7e948 cd072e71c10eb9d0 dbf96d58f58f49ed
262144 2 8 own 512 48 0 262144 7e3c6c34e126e040 771b1f8e7df3463f 3ebeb91c8a913313
262144 2 8 own 68096 48 0 262144 ca3096e36dc0ff6b bbdf81a8a3963956 2027bbe2d1806aab
262144 2 8 zero 131072 48 0 196608 0c6684e7048e7a78 ba70231c318e0260 c3627e86483c1bde
262144 2 20 reversed 524288 48 0 0 ef2fdba9ca7b311a 31930a8a5051aa35 e3b0c44298fc1c14
2097152 2 8 reversed 2147328 2 1 16384 cd2fae785856bd39 bac7bd268db28f0e ebefe42789f4f8f1
"""


def digest(data):
    return hashlib.sha256(bytes(data)).hexdigest()[:16]


def raw(array):
    return array.view(np.uint8)


def vector_input(count, width, spread, seed):
    x = (np.arange(count, dtype=np.uint64) + np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    parts = raw(x ^ x >> np.uint64(32)).reshape(count, 8)
    values = parts[:, :width].copy()
    values[:, -1] = 60 + (parts[:, 4:7].prod(axis=1, dtype=np.int64) * spread >> 24)
    return values.view(f"f{width}").ravel()


def true_counts(values):
    return np.bincount(raw(values)[values.itemsize - 1 :: values.itemsize], minlength=256).astype(np.int32)


def buffers(values, pdf, fixed, var, fill=0):
    sizes = values.nbytes - values.size, fixed, var
    return [pdf, *(np.full(size, fill, np.uint8).view(values.dtype) for size in sizes)]


def decode(encoded, like, reshuff=False):
    pdf, *rest = encoded
    return hansa.hans_decode(*rest, pdf, reshuff, out=np.ones_like(like))


def header(encoded):
    return raw(encoded[2])[:512].view(np.int32)


@pytest.mark.parametrize("seed", range(1, 17))
def test_known_buffers(seed):
    count, width, spread, kind, *sizes, mantissa, fixed, var = VECTORS.splitlines()[seed].split()
    fixed_size, max_cores, reshuff, spilled = map(int, sizes)
    values = vector_input(int(count), int(width), int(spread), seed)
    pdf = np.zeros(256, np.int32) if kind != "reversed" else values.size - true_counts(values)
    out = buffers(values, pdf, fixed_size, 2 * values.size)
    hansa.npu_hans_encode(values, kind == "own", reshuff == 1, out=out, max_cores=max_cores)
    assert [digest(raw(out[1])), digest(raw(out[2])), digest(raw(out[3])[:spilled])] == [mantissa, fixed, var]
    assert not raw(out[3])[spilled:].any()
    assert decode(out, values, reshuff == 1).tobytes() == values.tobytes()


def model_stream(ranks, slot):
    """One core, as docs/hans.md has it. Returns the stream and the rows that it holds."""
    if slot < 8448:
        return b"", 0
    states, held, stream, done = np.zeros((64, 64), np.int64), np.zeros(64, np.int64), b"", 0
    while done < len(ranks):
        rows = ranks[done : done + 64]
        tile, widths = np.zeros((64, 64), np.int64), np.zeros(64, np.int64)
        tile[: len(rows)], widths[: len(rows)] = rows, np.frexp(rows.max(axis=1) | 1)[1]
        full = held + widths > 16
        if len(stream) + 256 + 128 * full.sum() > slot - 8448:
            break
        states, held, done = states << widths[:, None] | tile, held + widths - 16 * full, done + len(rows)
        stream += states[full].astype("<u2").tobytes() + widths.astype("<u2").tobytes()
        states[full] >>= 16
    return stream + states.astype("<u2").tobytes() + held.astype("<i4").tobytes(), done


def model_encode(values, pdf, fixed, var, reshuff, max_cores):
    tops = raw(values)[values.itemsize - 1 :: values.itemsize].reshape(-1, 64)
    ranks = np.argsort(np.argsort(-pdf.astype(np.int64), kind="stable"))[tops]
    cores = min(values.size // 32768, max_cores)
    room = values.size * 65 // 64 + 8448 * cores if reshuff else fixed.size - 512
    words, offset, spilled = np.zeros(128, "<i4"), 512, b""
    for core in range(cores):
        last = core == cores - 1
        rows = slice(core * (len(tops) // cores), None if last else (core + 1) * (len(tops) // cores))
        stream, done = model_stream(ranks[rows], room // cores + last * (room % cores))
        fixed[offset : offset + len(stream)] = np.frombuffer(stream, np.uint8)
        offset += len(stream) if reshuff else room // cores
        words[8 + core], words[64 + core] = len(stream), tops[rows][done:].size
        spilled += tops[rows][done:].tobytes()
    spilled_rows = len(spilled) // 64
    words[:6] = (
        12138 * cores,
        cores,
        len(tops),
        len(tops) - spilled_rows,
        spilled_rows,
        reshuff and bool(spilled),
    )
    fixed[:512], var[: len(spilled)] = raw(words), np.frombuffer(spilled, np.uint8)


@pytest.mark.parametrize("seed", range(60))
def test_random_cases_match_a_plain_model(seed):
    random = np.random.default_rng(seed)
    count = 64 * int(random.integers(512, 36_000 if seed % 4 == 0 else 3000))
    values = weights(count, TYPES[seed % 3], seed)
    noisy = random.integers(0, values.nbytes, int(random.choice([0, 30, count // 20, count * 8])))
    raw(values)[noisy] = random.integers(0, 256, noisy.size)
    counts = true_counts(values)
    pdf = [counts, 0 * counts, count - counts, true_counts(weights(999, values.dtype))][
        random.integers(4)
    ].copy()
    statistic, reshuff, max_cores = seed % 5 == 0, random.random() < 0.4, int(random.integers(1, 57))
    bound = hansa.hans_bound(count, max_cores=max_cores)
    fixed = (bound + 3 if reshuff else int(random.integers(512, bound))) // values.itemsize * values.itemsize
    out = buffers(values, pdf, fixed, 2 * count, fill=0xA5)
    expected = raw(out[2]).copy(), raw(out[3]).copy()
    model_encode(values, counts if statistic else pdf, *expected, reshuff, max_cores)
    expected_pdf = counts if statistic else pdf.copy()

    hansa.set_num_threads(int(random.integers(1, 5)))
    result = hansa.hans_encode(values, statistic, reshuff, out=out, max_cores=max_cores)
    assert all(returned is given for returned, given in zip(result, out, strict=True))
    assert np.array_equal(out[0], expected_pdf)
    assert out[1].tobytes() == raw(values).reshape(count, -1)[:, :-1].tobytes()
    assert np.array_equal(raw(out[2]), expected[0])
    assert np.array_equal(raw(out[3]), expected[1])
    assert decode(out, values, reshuff).tobytes() == values.tobytes()


@pytest.mark.parametrize("dtype", TYPES[:2])
@pytest.mark.parametrize("reshuff", [False, True])
def test_every_16_bit_pattern_with_buffers_of_our_own(dtype, reshuff):
    values = np.random.default_rng(0).permutation(65536).astype(np.uint16).view(dtype)
    encoded = hansa.hans_encode(values, reshuff=reshuff)
    assert [buffer.dtype for buffer in encoded] == [np.int32, dtype, dtype, dtype]
    assert encoded[0].tolist() == [256] * 256
    assert encoded[2].nbytes == hansa.hans_bound(65536) == 65536 + 1024 + 2 * 8448 + 512
    assert decode(encoded, values, reshuff).tobytes() == values.tobytes()


@pytest.mark.parametrize("dtype", TYPES[1:])
def test_a_large_tensor_is_the_same_on_any_thread_count(dtype):
    values = weights(5_000_000, dtype)
    results = []
    for threads in 1, 3:
        hansa.set_num_threads(threads)
        encoded = hansa.hans_encode(values, reshuff=True)
        results.append([digest(raw(buffer)) for buffer in encoded])
        assert decode(encoded, values, True).tobytes() == values.tobytes()
    assert results[0] == results[1]
    assert np.array_equal(encoded[0], true_counts(values))


def test_strides_and_other_kinds_of_tensor():
    values = weights((300, 256))[::-1].T
    encoded = hansa.hans_encode(values)
    plain = hansa.hans_encode(hansa.Tensor(values.tobytes(), "bf16", values.shape))
    assert all(isinstance(buffer, hansa.Tensor) for buffer in plain)
    assert [buffer.tobytes() for buffer in encoded] == [buffer.tobytes() for buffer in plain]
    out = np.zeros((300, 256), values.dtype).T
    assert hansa.npu_hans_decode(*plain[1:], plain[0], out=out) is out
    assert out.tobytes() == values.tobytes()


@pytest.mark.parametrize("sample_rows", [1, 100, 700, 1000, 5000])
def test_a_sample_is_spread_over_the_rows(sample_rows):
    tops = np.repeat(np.arange(4, dtype=np.uint16), 250 * 64)
    values = (tops << 8).view(np.float16)
    encoded = hansa.hans_encode(values, sample_rows=sample_rows)
    counted = min(sample_rows, 1000)
    assert encoded[0].sum() == 64 * counted
    assert np.abs(encoded[0][:4] / 64 - counted / 4).max() <= 1
    assert decode(encoded, values).tobytes() == values.tobytes()
    with pytest.raises(hansa.ArgumentError, match="sample_rows is -1"):
        hansa.hans_encode(values, sample_rows=-1)


def test_proposed_sizes():
    bound = 131072 + 2048 + 4 * 8448 + 512
    assert hansa.hans_sizes(131072, "float32") == (3 * 131072, bound, 131072)
    assert hansa.hans_sizes(131072, "bf16", budget=65537) == (131072, 65536, 131072)
    assert hansa.hans_sizes(131072, "bf16", budget=0) == (131072, 512 + 4 * 8704, bound - 512 - 4 * 8704)
    assert hansa.hans_sizes(131072, "bf16", budget=0, reshuff=True).fixed == bound
    assert hansa.hans_sizes(32832, "float32").fixed == hansa.hans_bound(32832) + 3


VALUES = weights(65536, np.float16)


def operands(**changes):
    out = buffers(VALUES, true_counts(VALUES), 40_000, 65536, fill=7)
    return {"input": VALUES, **dict(zip(["pdf", "mantissa", "fixed", "var"], out, strict=True)), **changes}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"input": VALUES[:32704]}, "at least 32768 values, not 32704"),
        ({"input": VALUES[:65535]}, "multiple of 64 values, not 65535"),
        ({"input": np.broadcast_to(np.float16(1), 1 << 31)}, r"fewer than 2\^31"),
        ({"input": VALUES.view(np.int16)}, "the input is int16, and must be float32 or float16 or bfloat16"),
        ({"pdf": np.zeros(256, np.int64)}, "pdf is int64, and must be int32"),
        ({"pdf": np.zeros(255, np.int32)}, "pdf has 255 counts"),
        ({"pdf": np.arange(200, -56, -1, np.int32)}, r"pdf\[201\] is -1"),
        ({"mantissa": np.zeros(32769, np.float16)}, "mantissa has 65538 bytes, and must have exactly 65536"),
        ({"fixed": np.zeros(40_000, np.float32)}, "fixed is float32, and must be float16"),
        ({"fixed": np.zeros(255, np.float16)}, "fixed has 510 bytes"),
        ({"fixed": np.zeros(80_000, np.float16)[::2]}, "fixed must be contiguous"),
        ({"var": np.zeros(100, np.float16)}, "together must reach the bound of 83968"),
        ({"var": VALUES}, "var overlaps the input"),
        ({"var": np.frombuffer(bytes(65536), np.float16)}, "var is read-only"),
        ({"reshuff": True}, "with reshuff, fixed must reach"),
        ({"statistic": [1, 2, 3, 4]}, "statistic must be True or False"),
        ({"max_cores": 0}, "max_cores is 0"),
        ({"max_cores": 57}, "max_cores is 57"),
    ],
    ids=range(18),
)
def test_each_broken_rule_has_its_own_error_and_writes_nothing(changes, words):
    given = operands(**changes)
    out = [given.pop(name) for name in ("pdf", "mantissa", "fixed", "var")]
    before = [buffer.tobytes() for buffer in out]
    with pytest.raises(hansa.ArgumentError, match=words):
        hansa.hans_encode(**given, out=out)
    assert [buffer.tobytes() for buffer in out] == before


def test_a_var_too_small_is_an_error_although_the_bound_is_met():
    values = np.random.default_rng(0).integers(0, 65536, 1 << 21, np.uint16).view(np.float16)
    out = buffers(values, np.zeros(256, np.int32), hansa.hans_bound(values.size, max_cores=1), 0)
    with pytest.raises(hansa.ArgumentError, match=r"var is too small: it has 0 bytes, and \d+ spill"):
        hansa.hans_encode(values, out=out, max_cores=1)
    with pytest.raises(hansa.DataError, match="HANS header"):
        decode(out, values)

    encoded = hansa.hans_encode(values, reshuff=True, max_cores=1)
    assert header(encoded)[5] == 1
    header(encoded)[5] = 0
    with pytest.raises(hansa.DataError, match="never writes"):
        decode(encoded, values, True)


def test_every_header_word_is_checked():
    out = list(operands().values())[1:]
    hansa.hans_encode(VALUES, out=out)
    assert header(out)[3] > 0 < header(out)[4]
    for word in range(128):
        for change in 1, -128, 4096, -(1 << 31):
            header(out)[word] ^= change
            with pytest.raises(hansa.DataError):
                decode(out, VALUES)
            header(out)[word] ^= change
    with pytest.raises(hansa.DataError, match="var has 64"):
        decode([*out[:3], out[3][:32]], VALUES)
    assert decode(out, VALUES).tobytes() == VALUES.tobytes()

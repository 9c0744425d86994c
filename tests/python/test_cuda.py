"""PyTorch's CUDA tensors, through the same functions. tests/gpu has the kernels' own tests."""

import concurrent.futures
import contextlib
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors

import hansa
import hansa.torch
from helpers import example

torch = pytest.importorskip("torch")
safetensors_torch = pytest.importorskip("safetensors.torch")
pytestmark = pytest.mark.gpu


def weights(*shape, dtype=torch.bfloat16, seed=0):
    return (torch.randn(shape, generator=torch.Generator().manual_seed(seed)) * 0.02).to(dtype)


def bits(x):
    if isinstance(x, hansa.Tensor):
        return x.tobytes()
    return x.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()


def assert_same(on_gpu, on_cpu):
    assert (on_gpu.buffer if isinstance(on_gpu, hansa.Tensor) else on_gpu).is_cuda
    assert (on_gpu.dtype, tuple(on_gpu.shape)) == (on_cpu.dtype, tuple(on_cpu.shape))
    assert bits(on_gpu) == bits(on_cpu)


def busy():
    """Keeps the current stream from its next work for about a tenth of a second."""
    torch.cuda._sleep(200_000_000)


@pytest.mark.parametrize("wide", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("narrow", ["e4m3fn", "e5m2", "hifloat8", "e2m1"])
def test_casts(wide, narrow):
    x = weights(301, 513, dtype=wide) * 100
    for view in (lambda x: x), (lambda x: x.t()), (lambda x: x.flatten()[3:]), (lambda x: x[:0]):
        codes, expected = hansa.cast(view(x.cuda()), narrow), hansa.cast(view(x), narrow)
        assert_same(codes, expected)
        out = torch.empty_like(view(x.cuda()))
        assert hansa.cast(codes, wide, out=out) is out
        assert_same(out, hansa.cast(expected, wide, out=torch.empty_like(view(x))))


def test_the_example_in_the_docs(here):
    exec(example("docs/cuda.md", "python"), {})


def test_casts_agree_with_pytorchs():
    x = weights(1 << 20).cuda() * 1000
    assert_same(hansa.cast(x, "e4m3fn"), x.to(torch.float8_e4m3fn))


def test_a_tensor_of_a_type_that_pytorch_lacks():
    codes = hansa.cast(weights(3, 5).cuda(), "hifloat8")
    assert repr(codes) == "hansa.Tensor(dtype='hifloat8', shape=(3, 5), device='cuda:0')"
    assert_same(pickle.loads(pickle.dumps(codes)), codes)
    assert_same(hansa.Tensor(codes.buffer.clone(), "hifloat8", (3, 5)), codes)
    assert hansa.decompress(hansa.compress(codes)).tobytes() == codes.tobytes()
    with pytest.raises(hansa.UnsupportedError, match="cuda:0"):
        _ = codes.data


def test_what_has_no_kernel_or_mixes_devices_is_refused():
    x = weights(1 << 15).cuda()
    with pytest.raises(hansa.UnsupportedError, match="cast it on the CPU"):
        hansa.cast(x, "int8")
    with pytest.raises(hansa.UnsupportedError, match="not on the CPU"):
        hansa.quantize(x.reshape(64, -1), "mxfp8")
    with pytest.raises(hansa.ArgumentError, match="out: it must be on cuda:0"):
        hansa.cast(x, "e5m2", out=torch.empty(1 << 15, dtype=torch.float8_e5m2))
    with pytest.raises(hansa.UnsupportedError, match=r"out: .* not on the CPU"):
        hansa.cast(x.cpu(), "e5m2", out=x.to(torch.float8_e5m2))
    pdf, *others = hansa.hans_encode(x)
    with pytest.raises(hansa.ArgumentError, match="pdf: it must be on cuda:0"):
        hansa.hans_decode(*others, pdf.cpu(), out=x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("reshuff", [False, True])
def test_hans(dtype, reshuff):
    x = weights(4000, 2048, dtype=dtype).t()
    pdf, *others = buffers = hansa.hans_encode(x.cuda(), reshuff=reshuff)
    for ours, expected in zip(buffers, hansa.hans_encode(x, reshuff=reshuff), strict=True):
        assert_same(ours, expected)
    assert_same(hansa.hans_decode(*others, pdf, reshuff, out=torch.empty_like(x.cuda())), x)
    others[1].view(torch.uint8)[32] ^= 1
    with pytest.raises(hansa.DataError, match="damaged"):
        hansa.hans_decode(*others, pdf, reshuff, out=x.cuda())


def test_calls_follow_the_current_stream_and_do_not_wait():
    x, stream = weights(1 << 22), torch.cuda.Stream()
    filled, late = x.cuda(), torch.zeros_like(x, device="cuda")
    with torch.cuda.stream(stream):
        for _ in "warm", "timed":
            codes = buffers = None
            torch.cuda.synchronize()
            late.zero_()
            busy()
            late.copy_(filled)
            codes, buffers = hansa.cast(late, "e5m2"), hansa.hans_encode(late)
        assert not stream.query()
        assert_same(codes, hansa.cast(x, "e5m2"))
        assert_same(hansa.hans_decode(*buffers[1:], buffers[0], out=late), x)


def test_a_graph_can_capture_casts_and_encoding():
    x = torch.zeros(1 << 20, dtype=torch.bfloat16, device="cuda")
    codes, buffers, graph = hansa.cast(x, "e5m2"), hansa.hans_encode(x), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        hansa.cast(x, "e5m2", out=codes)
        hansa.hans_encode(x, True, out=buffers)
    x.copy_(weights(1 << 20))
    graph.replay()
    assert_same(codes, hansa.cast(x.cpu(), "e5m2"))
    assert_same(hansa.hans_decode(*buffers[1:], buffers[0], out=torch.empty_like(x)), x)


def test_threads_with_streams_of_their_own():
    def work(seed):
        x = weights(3 << 20, seed=seed)
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(5):
                restored = hansa.decompress(hansa.compress(x), device="cuda")
                pdf, *others = hansa.hans_encode(restored)
                decoded = hansa.hans_decode(*others, pdf, out=torch.empty_like(restored))
                assert_same(hansa.cast(decoded, "hifloat8"), hansa.cast(x, "hifloat8"))

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


@pytest.mark.parametrize("best", [False, True])
def test_decompress(best):
    x = weights(1500, 1001)
    archive = hansa.compress(x.cuda(), best=best)
    resident = torch.frombuffer(archive, dtype=torch.uint8).cuda()
    for data in archive, resident:
        assert_same(hansa.decompress(data, device="cuda"), x)
        assert_same(hansa.decompress(data, out=torch.empty(1001, 1500, dtype=x.dtype, device="cuda").t()), x)
    assert_same(hansa.decompress(resident), x)
    assert torch.equal(hansa.decompress(resident, framework="pt", device="cpu"), x)
    resident[len(resident) // 2] ^= 1
    with pytest.raises(hansa.DataError, match="damaged"):
        hansa.decompress(resident)


def test_an_update_in_place_is_all_or_nothing():
    old = weights(1 << 20)
    new = torch.where(torch.arange(1 << 20) % 50 == 0, -old, old)
    delta, held = hansa.compress(new.cuda(), base=old.cuda()), old.cuda()
    damaged = bytearray(delta)
    damaged[-len(delta) // 8] ^= 1
    with pytest.raises(hansa.DataError):
        hansa.decompress(damaged, base=held, out=held)
    assert_same(held, old)
    assert_same(hansa.decompress(delta, base=held, out=held), new)


def model():
    embedding = weights(9000, 1024)
    return {
        "embedding": embedding,
        "head": embedding.clone(),
        "float32": weights(700, 333, dtype=torch.float32),
        "float16": weights(4099, dtype=torch.float16),
        "float8": (weights(1 << 19) * 1000).to(torch.float8_e4m3fn),
        "positions": torch.arange(5000),
        "zeros": torch.zeros(100_000),
        "mask": torch.ones(300, 300, dtype=torch.bool).tril(),
        "scalar": torch.tensor(1.5),
        "empty": torch.zeros(0, 3),
        **{f"norm.{number}": weights(3 + 50 * number, seed=number) for number in range(20)},
    }


@pytest.mark.parametrize(
    ("name", "options"),
    [("model.safetensors", {}), ("model.hansa", {}), ("model.hansa", {"best": True})],
)
def test_saving_and_loading(here, name, options):
    tensors = model()
    hansa.torch.save_file({key: each.cuda() for key, each in tensors.items()}, name, **options)
    hansa.torch.save_file(tensors, f"from-cpu-{name}", **options)
    assert Path(name).read_bytes() == Path(f"from-cpu-{name}").read_bytes()
    safetensors_torch.save_file(tensors, "theirs")
    for device in "cuda", "cuda:0", 0, torch.device("cuda"):
        loaded, expected = (
            hansa.torch.load_file(name, device),
            safetensors_torch.load_file("theirs", "cuda:0"),
        )
        assert loaded.keys() == expected.keys()
        for key, each in loaded.items():
            assert_same(each, expected[key])
    with hansa.safe_open(name, "pt", "cuda") as ours, safetensors.safe_open("theirs", "pt") as theirs:
        assert_same(ours.get_tensor("float32"), theirs.get_tensor("float32"))
        assert_same(ours.get_slice("head")[5:900, ::2], theirs.get_slice("head")[5:900, ::2])


def test_loading_sends_compressed_bytes(here):
    tensors = {"weights": weights(16 << 20)}
    hansa.torch.save_file(tensors, "model")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        hansa.torch.load_file("model", "cuda")
    assert any(event.name == "hansa_archive_decode" for event in profile.events())


def test_loading_waits_for_earlier_use_of_the_memory(here):
    tensors = {"weights": weights(1 << 20)}
    hansa.torch.save_file(tensors, "model")
    with torch.cuda.stream(torch.cuda.Stream()):
        earlier = hansa.torch.load_file("model", "cuda")["weights"]
        address = earlier.data_ptr()
        busy()
        earlier.zero_()
        del earlier
        loaded = hansa.torch.load_file("model", "cuda")["weights"]
        assert loaded.data_ptr() == address
        assert_same(loaded, tensors["weights"])


def test_deltas_and_damage(here):
    base = {key: each.cuda() for key, each in model().items()}
    with pytest.warns(UserWarning, match="stored whole"):
        hansa.torch.save_file(base, "alone", base=base)
    for key, each in hansa.torch.load_file("alone", "cuda").items():
        assert_same(each, base[key])
    tensors = {**model(), "float16": weights(4099, dtype=torch.float16, seed=1)}
    hansa.torch.save_file(tensors, "delta", base=base)
    for key, each in hansa.torch.load_file("delta", "cuda", base=base).items():
        assert_same(each, tensors[key])
    hansa.torch.save_file(tensors, "whole")
    content = np.fromfile("whole", np.uint8)
    content[content.size // 2] ^= 1
    content.tofile("whole")
    with pytest.raises(hansa.DataError, match=r"'whole': tensor 'embedding': the record .* is damaged"):
        hansa.torch.load_file("whole", "cuda")
    with pytest.raises(hansa.UnsupportedError, match="cuda:63"):
        hansa.torch.load_file("delta", "cuda:63", base=base)


@contextlib.contextmanager
def memory_filled():
    """Gives the list of tensors that fill it."""
    torch.cuda.empty_cache()
    held, size = [], 1 << 34
    while size >= 1 << 20:
        try:
            held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except torch.cuda.OutOfMemoryError:
            size //= 2
    try:
        yield held
    finally:
        held.clear()
        torch.cuda.empty_cache()


def test_running_out_of_memory(here):
    x = weights(1 << 20).cuda().repeat(512)
    codes = torch.empty_like(x, dtype=torch.float8_e5m2)
    hansa.torch.save_file({"weights": x[: 1 << 25]}, "model")
    with memory_filled() as held:
        for call in (
            lambda: hansa.torch.load_file("model", "cuda"),
            lambda: hansa.hans_encode(x),
            lambda: hansa.cast(x[::2], "e5m2", out=codes[: len(x) // 2]),
            lambda: hansa.cast(x[1:], "e5m2", out=codes[:-1]),
        ):
            with pytest.raises(hansa.OutOfMemoryError, match=r"on (cuda:|GPU )0"):
                call()
        # This leaves the memory in PyTorch's cache, where the copy of a misaligned input cannot get at it.
        held.clear()
        hansa.cast(x[1:], "e5m2", out=codes[:-1])
    assert torch.equal(codes[:-1].view(torch.uint8), x[1:].to(torch.float8_e5m2).view(torch.uint8))
    assert_same(hansa.torch.load_file("model", "cuda")["weights"], x[: 1 << 25])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused_and_keeps_the_cpu():
    if not (child := os.fork()):
        is_right = False
        try:
            is_right = not hansa.has_cuda() and hansa.decompress(hansa.compress(np.ones(9))).sum() == 9
        finally:
            os._exit(0 if is_right else 1)
    assert os.waitpid(child, 0)[1] == 0

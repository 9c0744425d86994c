import pytest

import hansa

torch = pytest.importorskip("torch")


def bits(tensor):
    return tensor.detach().resolve_conj().contiguous().view(torch.uint8)


@pytest.mark.parametrize(
    "name", ["bfloat16", "float16", "float32", "float8_e4m3fn", "int64", "bool", "complex64"]
)
def test_a_strided_tensor_round_trips(name):
    tensor = (torch.randn(300, 700, generator=torch.Generator().manual_seed(0)) * 3).to(getattr(torch, name))
    view = tensor[7:].T[::2]
    result = hansa.decompress(hansa.compress(view), framework="pt")
    assert (result.dtype, result.shape) == (view.dtype, view.shape)
    assert torch.equal(bits(result), bits(view))


def test_a_parameter_is_read_and_its_storage_stays_resizable():
    parameter = torch.nn.Parameter(torch.arange(100.0))
    archive = hansa.compress(parameter)
    parameter.untyped_storage().resize_(0)
    with pytest.raises(hansa.ArgumentError, match=r"float32\[100\]"):
        hansa.compress(parameter)
    assert hansa.decompress(archive).tolist() == list(range(100))


def test_a_lazy_conjugate_is_resolved():
    tensor = torch.tensor([1 + 2j, 3 - 4j]).conj()
    assert hansa.decompress(hansa.compress(tensor)).tolist() == [1 - 2j, 3 + 4j]


def test_autograd_notices_a_write_through_out():
    x = torch.ones(4, requires_grad=True)
    saved = torch.zeros(4)
    loss = (x * saved).sum()
    hansa.decompress(hansa.compress(torch.full((4,), 2.0)), out=saved)
    assert saved.tolist() == [2.0] * 4
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_bfloat16_through_dlpack():
    tensor = torch.arange(60.0).to(torch.bfloat16).reshape(6, 10)[1:, ::3]

    class Foreign:
        __dlpack__ = staticmethod(tensor.__dlpack__)

    assert hansa.compress(Foreign()) == hansa.compress(tensor)


def test_a_tensor_can_view_torch_memory():
    assert hansa.Tensor(torch.tensor([1, 2], dtype=torch.uint8), "e2m1", 4).tobytes() == b"\1\2"


def test_tensors_without_plain_cpu_memory_are_refused():
    for tensor in torch.zeros(3, device="meta"), torch.eye(3).to_sparse():
        with pytest.raises(hansa.UnsupportedError):
            hansa.compress(tensor)


def test_hans_as_a_trainer_calls_it():
    activations = torch.randn(1 << 18, generator=torch.Generator().manual_seed(0)).to(torch.bfloat16)
    original = activations.clone()
    pdf = torch.zeros(256, dtype=torch.int32)
    mantissa, fixed, var = (torch.ones(size, dtype=torch.bfloat16) for size in (1 << 17, 1 << 16, 1 << 17))
    hansa.npu_hans_encode(activations, True, False, out=(pdf, mantissa, fixed, var))
    activations.untyped_storage().resize_(0)
    activations.untyped_storage().resize_(original.nbytes)
    hansa.npu_hans_decode(mantissa, fixed, var, pdf, False, out=activations)
    assert torch.equal(bits(activations), bits(original))
    assert [buffer.dtype for buffer in hansa.hans_encode(original)] == [torch.int32] + 3 * [torch.bfloat16]


def test_the_operators_take_and_give_tensors():
    x = torch.randn(40, 70, requires_grad=True).T
    narrow = hansa.cast(x, torch.float8_e5m2)
    assert torch.equal(narrow.float(), x.to(torch.float8_e5m2).float())
    assert torch.equal(hansa.copy(torch.empty(70, 40), x), x)
    assert torch.equal(hansa.select(x, -1, x > 0), x.masked_fill(x > 0, -1))
    tiled = hansa.to_format(x, "ND", "FRACTAL_NZ")
    assert torch.equal(hansa.to_format(tiled, "FRACTAL_NZ", "ND", shape=x.shape), x)
    size, zero = torch.tensor([2]), torch.tensor(0)
    assert hansa.view_copy(torch.zeros(3), size, [2], zero, torch.ones(1), size, [0], zero).tolist() == [
        1,
        0,
        1,
    ]

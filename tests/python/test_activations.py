import contextlib
import gc
import re

import pytest

import hansa
from hansa.torch import compress_activations
from helpers import ROOT, example

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    yield request.param
    torch.use_deterministic_algorithms(False)


def leaf(device, shape=(512, 256), dtype=torch.bfloat16):
    return torch.randn(shape).to(device, dtype).requires_grad_()


def gradients_are_unchanged(loss_of, leaves, **options):
    """Returns the context, once both passes have given the same bits."""
    context, results = compress_activations(**{"min_size": 0, **options}), []
    for each in contextlib.nullcontext(), context:
        with each:
            loss = loss_of()
        results.append(torch.autograd.grad(loss, leaves))
    for plain, ours in zip(*results, strict=True):
        assert torch.equal(plain.contiguous().view(torch.uint8), ours.contiguous().view(torch.uint8))
    return context


@pytest.mark.parametrize(
    ("dtype", "autocast"), [(torch.bfloat16, False), (torch.float32, False), (torch.float32, True)]
)
def test_a_transformer(device, dtype, autocast):
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        hidden_size=128, intermediate_size=256, num_hidden_layers=2, num_attention_heads=4, vocab_size=300
    )
    model = transformers.LlamaForCausalLM(config).to(device, dtype)
    tokens = torch.randint(300, (4, 128), device=device)

    def loss_of():
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            return model(tokens, labels=tokens, use_cache=False).loss

    context = gradients_are_unchanged(loss_of, list(model.parameters()))
    assert context.original_size > 4 << 20
    assert context.stored_size < 0.95 * context.original_size


@pytest.mark.parametrize(("dtype", "most_kept"), [(torch.bfloat16, 0.85), (torch.float32, 0.91)])
def test_a_real_model_on_real_text(dtype, most_kept):
    transformers = pytest.importorskip("transformers")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name, dtype=dtype).train()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer((ROOT / "README.md").read_text(), return_tensors="pt", truncation=True, max_length=256)

    def loss_of():
        torch.manual_seed(0)
        return model(**tokens).pooler_output.square().sum()

    context = gradients_are_unchanged(loss_of, list(model.parameters()))
    assert context.original_size > 10 << 20
    assert context.stored_size < most_kept * context.original_size


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_views_of_one_storage_are_compressed_once(device, dtype):
    x = leaf(device, (1001, 515), dtype)

    def loss_of():
        y = x + 1
        return (y[3:, ::2].t() * y[:-3, ::2].t()).sum() + y[500].sin().sum() + (y * y).sum()

    assert gradients_are_unchanged(loss_of, [x]).original_size == x.numel() // 64 * 64 * x.itemsize


def test_the_plain_memory_is_given_up(device):
    x = leaf(device, (2048, 2048))
    with compress_activations() as context:
        y = x * 0.02
        memory = torch.multiprocessing.reductions.StorageWeakRef(y.untyped_storage())
        loss = y.sin().sum()
        del y
    assert memory.expired()
    assert context.original_size == x.nbytes
    assert 0.7 < context.stored_size / x.nbytes < 0.85
    loss.backward()


def test_what_stays_in_memory_anyway_is_left_alone(device):
    layer = torch.nn.Linear(256, 256, device=device, dtype=torch.bfloat16)
    x, mask = leaf(device), leaf(device).detach()
    assert gradients_are_unchanged(lambda: (layer(x) * mask).sum(), [x, layer.weight]).original_size == 0


def test_small_tensors_and_other_types_are_left_alone(device):
    x = leaf(device)
    assert gradients_are_unchanged(lambda: (x + 1).sin().sum(), [x], min_size=x.nbytes + 1).original_size == 0
    assert gradients_are_unchanged(lambda: x.double().sin().sum(), [x]).original_size == 0
    with pytest.raises(hansa.ArgumentError, match="min_size"):
        compress_activations(min_size=-1)


def test_any_bits_in_several_pieces(device, monkeypatch):
    monkeypatch.setattr(hansa._activations, "_PIECE_COUNT", 1 << 24)
    noise = torch.randint(-(1 << 15), 1 << 15, ((5 << 22) + 70,), dtype=torch.int16, device=device)
    x = leaf(device, noise.shape)
    with compress_activations() as context:
        y = x * noise.clone().view(torch.bfloat16)
    assert context.stored_size > context.original_size == noise.nbytes - 12
    assert torch.equal(y.grad_fn._saved_other.view(torch.int16), noise)


@pytest.mark.parametrize("shape", [(4,), (512, 256)])
def test_a_change_in_place_is_refused_as_without_the_context(device, shape):
    x = leaf(device, shape)
    with compress_activations(min_size=0):
        y = x + 1
        loss = y.sin().sum()
        y.add_(1)
        del y
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_change_in_place_during_the_backward_pass_is_refused_too(device):
    class Overwrites(torch.autograd.Function):
        @staticmethod
        def forward(context, y):
            context.save_for_backward(y)
            return y.sum()

        @staticmethod
        def backward(context, gradient):
            return context.saved_tensors[0].mul_(gradient)

    with compress_activations(min_size=0) as context:
        y = leaf(device) + 1
        loss = y.sin().sum() + Overwrites.apply(y)
        del y
    assert context.original_size
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_storage_that_offloading_code_holds_is_left_alone(device):
    with compress_activations(min_size=0) as context:
        y = leaf(device) + 1
        loss, storage = y.sin().sum(), y.untyped_storage()
        del y
    assert context.original_size == 0
    assert loss.grad_fn.next_functions[0][0]._saved_self.data_ptr() == storage.data_ptr()


def test_torch_compile_does_not_trace_the_hooks():
    graphs, layer, x = [], torch.nn.LSTM(256, 256), leaf("cpu", dtype=torch.float32)
    compiled = torch.compile(
        lambda: layer(x + 1)[0].sin().sum(), backend=lambda graph, _: graphs.append(graph) or graph.forward
    )
    compiled()
    count = len(graphs)
    assert gradients_are_unchanged(compiled, [x]).original_size
    assert len(graphs) == count


def test_backward_twice_and_within_the_context(device):
    x, results = leaf(device, dtype=torch.float32), []
    for each in contextlib.nullcontext(), compress_activations(min_size=0):
        with each:
            (first,) = torch.autograd.grad((x + 1).sin().exp().tanh().sum(), x, create_graph=True)
            results.append([torch.autograd.grad(first.square().sum(), x, retain_graph=True)[0] for _ in "12"])
    assert each.original_size
    assert all(map(torch.equal, *results))


def test_the_example_in_the_docs(capsys):
    exec(example("docs/cuda.md", "python", 1), {})
    original, stored = map(int, re.findall(r"\d+", capsys.readouterr().out))
    assert stored < 0.9 * original


def test_a_dropped_graph_needs_no_collector(device):
    x = leaf(device)
    gc.collect()
    with compress_activations(min_size=0) as context:
        (x + 1).exp().sin().sum()
    assert not [each for each in gc.get_objects() if type(each).__module__ == "hansa._activations"]
    assert not context._plain


@pytest.mark.gpu
def test_branches_on_several_streams():
    x, streams = leaf("cuda", (4096, 4096)), [torch.cuda.Stream() for _ in range(2)]

    def loss_of():
        shared, losses = x + 1, []
        for stream in streams:
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                shared.record_stream(stream)
                losses.append((shared.sin() * 2).exp().cos().sum())
        for stream in streams:
            torch.cuda.current_stream().wait_stream(stream)
        return sum(losses)

    assert gradients_are_unchanged(loss_of, [x]).original_size == 2 * x.nbytes

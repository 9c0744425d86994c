"""A packed model does all that the plain one does."""

import copy
import gc
import io
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import hansa
import hansa.torch
from hansa.torch import pack_model

torch = pytest.importorskip("torch")
nn = torch.nn

# Packing everything is quiet.
pytestmark = pytest.mark.filterwarnings("error:not every weight")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(300, 64, padding_idx=0)
        self.hidden = nn.Sequential(nn.Linear(64, 100), nn.GELU(), nn.Linear(100, 64, bias=False))
        self.head = nn.Linear(64, 300, bias=False)
        self.head.weight = self.embed.weight
        self.bfloat16()

    def forward(self, tokens):
        return self.head(self.hidden(self.embed(tokens)))


TOKENS = torch.arange(0, 300, 15).reshape(2, 10)


def is_packed(weight):
    return type(weight).__name__ == "PackedWeight"


def assert_near(ours, theirs):
    """Within a few roundings to bfloat16, at the size of the largest value."""
    torch.testing.assert_close(ours, theirs, rtol=0, atol=theirs.abs().max().item() / 64)


def assert_equal(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.fixture
def pair():
    ours = Net().requires_grad_(False)
    pack_model(ours)
    return ours, Net().requires_grad_(False)


@pytest.fixture
def never_unpacked(monkeypatch):
    unpack = hansa.Packed.unpack

    def only_rows(packed, rows=None):
        assert rows is not None
        return unpack(packed, rows)

    monkeypatch.setattr(hansa.Packed, "unpack", only_rows)


def test_the_originals_are_freed_and_ties_stay():
    model = Net()
    originals = [weakref.ref(each) for each in model.parameters() if each.dim() == 2]
    report = pack_model(model)
    gc.collect()
    assert [each() for each in originals] == [None] * 3
    assert model.head.weight is model.embed.weight
    assert report.packed == ["embed.weight", "head.weight", "hidden.0.weight", "hidden.2.weight"]
    assert (report.skipped, report.plain_bytes, report.other_bytes) == ({}, 2 * (300 + 200) * 64, 200)
    assert report.packed_bytes < 0.82 * report.plain_bytes
    assert pack_model(model) == report


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("mode_of_packing", [torch.enable_grad, torch.inference_mode])
def test_layers_read_the_packed_form(never_unpacked, mode, mode_of_packing):
    model = Net()
    with mode_of_packing():
        pack_model(model)
    x = torch.randn(64, 3, 5).bfloat16().permute(1, 2, 0)
    with mode():
        assert_equal(model.embed(TOKENS), Net().embed(TOKENS))
        assert_near(model(TOKENS), Net()(TOKENS))
        assert_near(model.hidden(x), Net().hidden(x))
        assert_near(x @ model.head.weight.T, Net().head(x))


def test_where_pytorch_has_amx_it_gets_slabs_for_many_tokens(pair, never_unpacked, monkeypatch):
    monkeypatch.setattr("hansa._packed_products._HAS_AMX", True)
    monkeypatch.setattr("hansa._packed_products._SLAB_SIZE", 2048)
    monkeypatch.setattr("hansa._native.linear", None)
    with torch.no_grad():
        assert_near(*(model(TOKENS.repeat(4, 1)) for model in pair))


def test_the_state_dict_is_the_originals(pair, here):
    ours, theirs = pair
    state = ours.state_dict()
    assert {type(each) for each in state.values()} == {torch.Tensor}
    assert_equal(state, theirs.state_dict())
    assert state["head.weight"].data_ptr() == state["embed.weight"].data_ptr()
    assert state["head.weight"].data_ptr() != ours.state_dict()["embed.weight"].data_ptr()
    assert ours.state_dict(keep_vars=True)["head.weight"] is ours.head.weight
    hansa.torch.save_model(ours, "model.safetensors")
    assert len(hansa.torch.load_file("model.safetensors")) == len(state) - 1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_gradients_reach_the_input_and_the_bias(pair, never_unpacked, monkeypatch, dtype):
    monkeypatch.setattr("hansa._packed_products._SLAB_SIZE", 2048)
    ours, theirs = pair[0].hidden, pair[1].hidden.to(dtype).requires_grad_()
    ours[0].bias.requires_grad_()
    x = torch.randn(3, 7, 64).to(dtype).requires_grad_()
    found, expected = (
        torch.autograd.grad(each(x).square().sum(), (x, each[0].bias)) for each in (ours, theirs)
    )
    assert_near(found[0], expected[0])
    assert_near(found[1], expected[1].bfloat16())


def test_what_was_trainable_still_trains():
    pair = Net(), Net()
    pack_model(pair[0])
    for model in pair:
        model(TOKENS).square().mean().backward()
        torch.optim.SGD(model.parameters(), lr=10, foreach=True).step()
    assert is_packed(pair[0].head.weight)
    assert not torch.allclose(pair[1].hidden[0].weight, Net().hidden[0].weight, atol=0.1)
    for name, expected in pair[1].state_dict().items():
        assert_near(pair[0].state_dict()[name], expected)


@pytest.mark.parametrize(
    "read",
    [
        lambda weight: weight * 2,
        lambda weight: weight[37],
        lambda weight: weight[20:250:3, 5:].T,
        lambda weight: weight[5:5],
        lambda weight: weight[torch.tensor([3, 1])],
        lambda weight: weight.view(-1)[1000:].view(torch.int32),
        lambda weight: weight.T.reshape(-1),
        lambda weight: weight.unsqueeze(0).expand(2, -1, -1),
        lambda weight: torch.cat(weight.chunk(3)[::-1]),
        lambda weight: weight.float(),
        lambda weight: weight.to(torch.bfloat16, copy=True),
        lambda weight: torch.tensor([*weight[0, 1:3].tolist(), weight[9, 9].item()]),
        lambda weight: torch.tensor(weight.view(torch.int16).numpy()),
        lambda weight: torch.tensor(float(f"{weight[4, 4]:.3f}")),
        lambda weight: nn.functional.embedding_bag(TOKENS, weight),
    ],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_any_operator_sees_the_values(pair, read, mode):
    with mode():
        assert_equal(*(read(model.embed.weight).clone() for model in pair))


def add_to_data(model):
    model.embed.weight.data += 1


@pytest.mark.parametrize(
    "write",
    [
        add_to_data,
        lambda model: model.embed.weight.data[5].zero_(),
        lambda model: model.embed.weight.T.__setitem__(slice(2, 4), 7),
        lambda model: model.embed.weight[:10].copy_(model.embed.weight[290:]),
        lambda model: torch.mul(model.embed.weight, 3, out=model.embed.weight),
        lambda model: model.load_state_dict({name: -each for name, each in model.state_dict().items()}),
    ],
)
def test_what_is_written_is_packed_again(pair, write):
    for model in pair:
        write(model)
    assert is_packed(pair[0].head.weight)
    assert not torch.equal(pair[1].head.weight, Net().head.weight)
    assert_equal(pair[0].state_dict(), pair[1].state_dict())
    assert_near(pair[0](TOKENS), pair[1](TOKENS))


def test_another_type_or_shared_memory_makes_the_model_plain(pair):
    ours, theirs = pair
    assert is_packed(ours.cpu().bfloat16().head.weight)
    assert type(ours.float().head.weight) is nn.Parameter
    assert ours.head.weight is ours.embed.weight
    assert_equal(ours(TOKENS), theirs.float()(TOKENS))
    pack_model(ours.bfloat16())
    with pytest.raises(hansa.UnsupportedError, match="shape"):
        ours.head.weight.t_()
    assert ours.share_memory().head.weight.is_shared()
    assert_equal(ours.state_dict(), Net().state_dict())


def test_new_data_replaces_a_weight_that_is_in_use():
    model, seen = Net(), []
    pack_model(model)
    weight = model.hidden[0].weight
    weight.register_hook(seen.append)
    model(TOKENS).sum().backward()
    earlier, view, old, gradient = model(TOKENS), weight[:3], weight.data, weight.grad
    weight.data = new = old * 2
    new += 1
    assert_equal((weight.data, weight.grad, torch._neg_view(old).clone()), (new, gradient, -old))
    weight.data = old
    assert_near(model.float()(TOKENS), earlier.float())
    model(TOKENS).sum().backward()
    assert_equal((view, len(seen)), (Net().hidden[0].weight[:3], 2))


def lend_to_a_parameter(weight):
    other = nn.Parameter(torch.zeros_like(weight))
    other.data = weight.data
    other.sum()


@pytest.mark.parametrize(
    "reach",
    [
        lend_to_a_parameter,
        torch.from_dlpack,
        lambda weight: torch.utils.dlpack.to_dlpack(weight.data),
        lambda weight: weight.apply_(abs),
        lambda weight: hansa.torch.save({"weight": weight}),
        lambda weight: weight.view(torch.int16).numpy().fill(0),
    ],
)
def test_its_memory_cannot_be_reached(pair, reach):
    with pytest.raises(Exception, match=r"no plain memory|read-only|invalid python storage"):
        reach(pair[0].head.weight)


@pytest.mark.filterwarnings("ignore:.*(hostname|loopback)")
def test_a_collective_is_refused(pair, here):
    group = torch.distributed
    group.init_process_group("gloo", f"file://{here}/group", world_size=1, rank=0)
    try:
        with pytest.raises(hansa.UnsupportedError, match="send a clone"):
            group.broadcast(pair[0].head.weight.data, 0)
    finally:
        group.destroy_process_group()


def test_threads_lose_no_write(pair):
    weight = pair[0].head.weight
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: weight[row].zero_(), range(300)))
    assert not weight.any()


def test_a_module_that_gets_the_weight_later_has_plain_state(pair):
    model = pair[0]
    model.head = nn.Linear(64, 300, bias=False)
    model.head.weight = model.embed.weight
    state = model.state_dict()
    assert type(state["head.weight"]) is torch.Tensor
    assert state["head.weight"].data_ptr() == state["embed.weight"].data_ptr()


def test_a_copy_is_packed_and_a_pickle_is_plain(pair):
    ours, theirs = pair
    twin, file = copy.deepcopy(ours), io.BytesIO()
    torch.save(ours, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    ours.head.weight.zero_()
    assert b"hansa" not in file.getvalue()
    assert is_packed(twin.head.weight) and type(loaded.head.weight) is nn.Parameter
    for each in twin, loaded:
        assert each.head.weight is each.embed.weight
        assert_equal(each.state_dict(), theirs.state_dict())


def test_a_graph_is_refused(pair):
    from torch.fx.experimental.proxy_tensor import make_fx

    with pytest.raises(hansa.UnsupportedError, match="export the plain model"):
        make_fx(lambda tokens: pair[0].embed(tokens))(TOKENS)


def under_autocast(layer, x):
    with torch.autocast("cpu"):
        return layer(x.float())


def tangent(layer, x):
    ad = torch.autograd.forward_ad
    with ad.dual_level():
        return ad.unpack_dual(layer(ad.make_dual(x, x))).tangent


@pytest.mark.parametrize(
    "run",
    [
        under_autocast,
        tangent,
        lambda layer, x: torch.vmap(layer)(x),
        lambda layer, x: torch.func.grad(lambda each: layer(each).sum())(x),
        lambda layer, x: torch.compile(layer, backend="aot_eager")(x),
        lambda layer, x: torch.utils.checkpoint.checkpoint(layer, x.requires_grad_(), use_reentrant=False),
    ],
)
def test_transforms_see_the_product(pair, run):
    import torch.utils.checkpoint

    x = torch.randn(5, 64).bfloat16()
    assert_near(*(run(model.hidden[0].requires_grad_(False), x) for model in pair))


def test_attention_and_layers_of_other_classes():
    class Scaled(nn.Embedding):
        def forward(self, tokens):
            return super().forward(tokens) * 3

    torch.manual_seed(0)
    theirs = nn.Sequential(Scaled(300, 64), nn.TransformerEncoderLayer(64, 4, 512, batch_first=True))
    ours = copy.deepcopy(theirs.bfloat16().eval())
    assert list(pack_model(ours).skipped) == ["1.self_attn.in_proj_weight"]
    with torch.no_grad():
        assert_near(ours(TOKENS), theirs(TOKENS))


def test_what_cannot_be_packed_stays_and_is_reported():
    layers = {name: nn.Linear(32, 32).bfloat16() for name in ("taken", "tied", "first", "turned", "normed")}
    layers["tied"].weight = nn.Parameter(layers["taken"].weight)
    layers["turned"].weight = nn.Parameter(layers["first"].weight.T)
    nn.utils.parametrizations.weight_norm(layers["normed"])
    model = nn.ModuleDict(
        layers
        | {
            "single": nn.Linear(32, 32),
            "meta": nn.Linear(32, 32, dtype=torch.bfloat16, device="meta"),
            "lazy": nn.LazyLinear(3),
            "limited": nn.Embedding(8, 8, max_norm=1).bfloat16(),
            "image": nn.Conv2d(3, 3, 3).bfloat16(),
        }
    )
    before = dict(model.named_parameters())
    with pytest.warns(UserWarning, match="'single.weight' stays as it is: it is float32"):
        report = pack_model(model)
    assert report.packed == ["taken.weight", "tied.weight"]
    reasons = {
        "turned": "views",
        "normed": "computed",
        "meta": "'meta'",
        "lazy": "Uninit",
        "limited": "max_norm",
    }
    for name, words in (reasons | {"image": "not the weight of a linear"}).items():
        assert words in report.skipped[f"{name}.weight"]
    assert [name for name, each in model.named_parameters() if each is not before[name]] == report.packed
    model["taken"].weight.data.zero_()
    assert not model["tied"].weight.any()
    with pytest.raises(hansa.ArgumentError, match="Module"):
        pack_model(before)


def test_saved_activations_leave_packed_weights_alone(pair):
    x = torch.randn(600, 64).bfloat16().requires_grad_()
    expected = torch.autograd.grad(pair[0].hidden(x).sum(), x)
    with hansa.torch.compress_activations(min_size=0):
        loss = pair[0].hidden(x).sum()
    assert_equal(torch.autograd.grad(loss, x), expected)


THREADS = """
import os, torch, hansa.torch
torch.set_num_threads(2)
hansa.set_num_threads(1)
layer, x = torch.nn.Linear(2048, 2048).bfloat16().requires_grad_(False), torch.randn(1, 2048).bfloat16()
hansa.torch.pack_model(layer)
expected = layer(x)
hansa.set_num_threads(2)
before = len(os.listdir("/proc/self/task"))
assert torch.equal(layer(x), expected) and len(os.listdir("/proc/self/task")) == before
if os.fork() == 0:
    os._exit(layer(x).tolist() != expected.tolist() or len(os.listdir("/proc/self/task")) != 2)
assert os.wait()[1] == 0
"""


def test_products_run_on_pytorchs_threads_and_after_a_fork_on_our_own():
    subprocess.run([sys.executable, "-c", THREADS], check=True, timeout=120)

"""hansa.sync with PyTorch's tensors, modules and optimizers."""

import re
import subprocess
import sys

import pytest

import hansa
from hansa.sync import Receiver, Relay, Sender, changes
from helpers import ROOT
from tiny_models import SIZES, tokenizer, torch, transformers


def tied_llama():
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, tie_word_embeddings=True))


def steps(model, count):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6)
    for _ in range(count):
        tokens = torch.randint(500, (1, 16))
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield


def assert_serves(state, model):
    for name, master in model.state_dict().items():
        assert torch.equal(state[name].view(torch.int16), master.bfloat16().view(torch.int16)), name


def test_fifty_steps_with_drops_and_restarts():
    model, served = tied_llama(), tied_llama().bfloat16()
    sender, receiver, missed = Sender(model, dtype=torch.bfloat16), Receiver(served), []
    for number, _ in enumerate(steps(model, 50), 1):
        if number == 30:
            sender = Sender(model.named_parameters(), dtype=torch.bfloat16, version=29)
        if number == 40:
            served = tied_llama().bfloat16()
            receiver = Receiver(served.state_dict())
        missed.append(sender.update(model.named_parameters()))
        if number % 7 == 0:
            continue
        if number in (30, 40):
            with pytest.raises(hansa.WrongBaseError):
                receiver.apply(missed[-1])
            receiver.apply(sender.snapshot())
        elif len(missed) > 1:
            with pytest.raises(hansa.OutOfOrderError):
                receiver.apply(missed[-1])
        while missed:
            receiver.apply(missed.pop(0))
        assert receiver.version == number
        assert_serves(served.state_dict(), model)
    assert not torch.equal(served.lm_head.weight, tied_llama().bfloat16().lm_head.weight)


def test_a_shard_of_fused_weights_follows_the_changes():
    """As the second of two ranks holds them: the last half of the rows of q, k and v, one after another."""
    model = tied_llama()
    names = [f"model.layers.0.self_attn.{each}_proj.weight" for each in "qkv"]
    fused = torch.zeros(64 * 64, dtype=torch.bfloat16)
    parts = dict(zip(names, fused.split([2048, 1024, 1024]), strict=True))

    def load(name, change):
        if (part := parts.get(name)) is None:
            return
        if change.positions is None:
            part.copy_(change.values[len(part) :])
        else:
            is_ours = change.positions >= len(part)
            part[change.positions[is_ours] - len(part)] = change.values[is_ours]

    sender, relay = Sender(model, dtype="bfloat16"), Relay(load, "pt")
    relay.apply(sender.snapshot())
    first = fused.clone()
    for _ in steps(model, 3):
        relay.apply(sender.update(model))
    halves = [model.state_dict()[name].bfloat16().chunk(2)[1].flatten() for name in names]
    assert torch.equal(fused, torch.cat(halves)) and not torch.equal(fused, first)


def test_a_parameter_that_gets_other_memory_is_followed():
    weight = torch.nn.Parameter(torch.ones(100))
    sender, receiver = Sender({"w": weight}), Receiver({"w": weight})
    weight.data = weight.data.clone()
    product = (weight * weight).sum()
    receiver.apply(sender.update({"w": torch.arange(100.0)}))
    assert torch.equal(weight, torch.arange(100.0))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()
    weight.untyped_storage().resize_(0)
    with pytest.raises(hansa.ArgumentError, match="tensor 'w'"):
        receiver.apply(sender.update({"w": torch.ones(100)}))


def test_a_module_is_followed_when_it_moves():
    trained, served = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    sender, receiver = Sender(trained), Receiver(served)
    served.double().float()
    served.bias = torch.nn.Parameter(served.bias.clone())
    receiver.apply(sender.snapshot())
    assert torch.equal(served.weight, trained.weight) and torch.equal(served.bias, trained.bias)


def test_inference_tensors_and_updates_in_tensors():
    with torch.inference_mode():
        state = {"w": torch.zeros(50, dtype=torch.float8_e4m3fn), "mask": torch.zeros(3, dtype=torch.bool)}
    update = Sender(state).update({name: torch.ones_like(each) for name, each in state.items()})
    assert Receiver(state).apply(torch.frombuffer(bytearray(update), dtype=torch.uint8))
    assert state["w"].float().sum() == 50 and state["mask"].all()
    assert changes(update, "pt")["w"].values.dtype == torch.float8_e4m3fn


def test_tensors_without_values_are_refused():
    for end in Sender, Receiver:
        with pytest.raises(hansa.UnsupportedError, match=r"tensor 'w': .* 'meta'"):
            end({"w": torch.ones(3, device="meta")})


def test_the_example(here):
    tied_llama().bfloat16().save_pretrained("model")
    tokenizer().save_pretrained("model")
    command = [sys.executable, ROOT / "examples/weight_sync.py", "model", "--steps", "4"]
    losses = re.findall(
        r"version 4 has a loss of (.*)", subprocess.check_output(command, text=True, timeout=300)
    )
    assert len(losses) == 2 and losses[0] == losses[1]

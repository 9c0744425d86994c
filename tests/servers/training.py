"""A trainer's side for the checks of docs/sync-servers.md."""

import torch
import transformers

from hansa import sync

# Both servers pad this vocabulary.
SIZES = {
    "vocab_size": 1003,
    "hidden_size": 128,
    "intermediate_size": 256,
    "head_dim": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
}
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def new_model(family, tied=True):
    if family == REAL_MODEL:
        return transformers.AutoModelForCausalLM.from_pretrained(family, dtype=torch.float32)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, tie_word_embeddings=tied, **SIZES)
    return transformers.AutoModelForCausalLM.from_config(config)


class Trainer:
    """It has float32 masters, and publishes a snapshot of them that differs from the checkpoint `first`."""

    def __init__(self, root, family="llama", tied=True):
        self.root, self.updates = root, str(root / "updates")
        self.model = new_model(family, tied)
        self.first = self.save("first")
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5)
        self.learn()
        self.restart()

    def restart(self):
        self.sender = sync.Sender(self.model.state_dict(), dtype=torch.bfloat16)
        self.folder = sync.Folder(self.updates)
        self.folder.publish(self.sender)

    def learn(self):
        tokens = torch.randint(SIZES["vocab_size"], (1, 16))
        self.model(tokens, labels=tokens).loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def publish(self):
        self.folder.publish(self.sender, self.sender.update(self.model.state_dict()))

    def step(self):
        self.learn()
        self.publish()

    def save(self, name):
        weights = {name: weight.detach().bfloat16() for name, weight in self.model.named_parameters()}
        self.model.save_pretrained(self.root / name, state_dict=weights)
        return str(self.root / name)


def bits(tensor):
    return tensor.flatten().view(torch.uint8)


def differing(weights, others):
    """The names of the tensors that are not the same bit for bit."""
    assert weights.keys() == others.keys()
    assert any("qkv_proj" in name for name in weights) and any("gate_up_proj" in name for name in weights)
    return [name for name in weights if not bits(weights[name]).equal(bits(others[name]))]

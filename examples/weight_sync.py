"""A trainer sends its weights to a server in another process, after each step of AdamW.

    python examples/weight_sync.py [FOLDER OR HUB ID] [--steps N] [--gloo]

It needs PyTorch and transformers. The updates go through a temporary folder, or with --gloo through
torch.distributed.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

from hansa import sync

TEXT = "A small model learns a little from each step, and most of its weights stay as they were."


def loss_of(model: Any, name: str) -> Any:
    tokens = AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    return model(tokens, labels=tokens).loss


def train(name: str, steps: int, uses_gloo: bool, work: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6)
    sender = sync.Sender(model.state_dict(), dtype=torch.bfloat16)
    folder = sync.Folder(work / "updates")
    if uses_gloo:
        dist.init_process_group("gloo", (work / "group").as_uri(), rank=0, world_size=2)
    else:
        folder.publish(sender)
    for _ in range(steps):
        loss_of(model, name).backward()
        optimizer.step()
        optimizer.zero_grad()
        update = sender.update(model.state_dict())
        if uses_gloo:
            sync.send(sender, update)
        else:
            folder.publish(sender, update)
        print(f"trainer: update {sender.version} has {len(update):,} bytes", flush=True)
    with torch.no_grad():
        served = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
        served.load_state_dict(model.state_dict())
        print(f"trainer: version {sender.version} has a loss of {loss_of(served, name):.6f}", flush=True)


def serve(name: str, steps: int, uses_gloo: bool, work: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    receiver = sync.Receiver(model)
    folder = sync.Folder(work / "updates")
    if uses_gloo:
        dist.init_process_group("gloo", (work / "group").as_uri(), rank=1, world_size=2)
    while receiver.version < steps:
        if sync.receive(receiver) if uses_gloo else folder.poll(receiver):
            with torch.no_grad():
                print(
                    f"server:  version {receiver.version} has a loss of {loss_of(model, name):.6f}",
                    flush=True,
                )
        else:
            time.sleep(0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Sends weights from a trainer to a server.")
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--gloo", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        settings = arguments.model, arguments.steps, arguments.gloo, Path(work)
        server = multiprocessing.get_context("spawn").Process(target=serve, args=settings, daemon=True)
        server.start()
        train(*settings)
        server.join()
    raise SystemExit(server.exitcode)


if __name__ == "__main__":
    main()

"""Weight updates in a real AdamW loop, beside the methods that trainers write for themselves."""

import pydoc_data.topics
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
import zstandard
from numpy.typing import NDArray

import hansa
from hansa import sync
from models import BFLOAT16_MODEL
from rounds import Table, memcpy_of

_STEPS, _TOKENS = 50, 128
_RATES = 1e-6, 2e-5
_ZSTD = zstandard.ZstdCompressor(3)

State = dict[str, Any]


def _masters(rate: float) -> Iterator[State]:
    """Before the first step, and after each. The tied output layer is counted once, for every method."""
    model = transformers.AutoModelForCausalLM.from_pretrained(BFLOAT16_MODEL, dtype=torch.float32)
    text = "\n".join(pydoc_data.topics.topics.values())[: 8 * _STEPS * _TOKENS]
    tokens = transformers.AutoTokenizer.from_pretrained(BFLOAT16_MODEL)(text, return_tensors="pt").input_ids
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate, fused=True)
    state = {name: each.detach() for name, each in model.named_parameters()}
    yield state
    for batch in tokens.split(_TOKENS, 1)[:_STEPS]:
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield state


def _rounded(masters: State) -> State:
    return {name: each.bfloat16() for name, each in masters.items()}


def _pairs(old: State, new: State) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    return [
        (old[name].view(torch.int16).numpy().ravel(), new[name].view(torch.int16).numpy().ravel())
        for name in old
    ]


def _xor_size(old: State, new: State) -> int:
    return sum(len(_ZSTD.compress((before ^ after).data)) for before, after in _pairs(old, new))


def _sparse_sizes(old: State, new: State) -> dict[str, int]:
    sizes = dict.fromkeys(["changed", "positions", "gaps"], 0)
    for before, after in _pairs(old, new):
        places = np.flatnonzero(before != after)
        values = len(_ZSTD.compress(after[places].data))
        sizes["changed"] += places.size
        sizes["positions"] += values + len(_ZSTD.compress(places.astype("i4").data))
        sizes["gaps"] += values + len(_ZSTD.compress(np.diff(places, prepend=0).astype("i4").data))
    return sizes


class _UnluckyServer:
    """It misses every seventh update, and starts again from the checkpoint at every twentieth."""

    def __init__(self, checkpoint: State) -> None:
        self._checkpoint = checkpoint
        self._missed: list[bytes] = []
        self._restart()

    def _restart(self) -> None:
        self.state = {name: each.clone() for name, each in self._checkpoint.items()}
        self._receiver = sync.Receiver(self.state)

    def take(self, sender: sync.Sender, update: bytes) -> None:
        if sender.version % 20 == 0:
            self._restart()
        if sender.version % 7 == 0:
            self._missed = [update]
            return
        try:
            self._receiver.apply(update)
        except hansa.WrongBaseError:
            is_new = self._receiver.run is None
            for each in [sender.snapshot()] if is_new else [*self._missed, update]:
                self._receiver.apply(each)


def _measure(rate: float) -> dict[str, str]:
    run = _masters(rate)
    old = _rounded(next(run))
    size = sum(each.nbytes for each in old.values())
    plain, relative, casting = sync.Sender(old), sync.Sender(old, relative=True), sync.Sender(old)
    served = {name: each.clone() for name, each in old.items()}
    receiver, unlucky, copy = sync.Receiver(served), _UnluckyServer(old), memcpy_of(size)
    seconds: dict[str, list[float]] = defaultdict(list)
    total: dict[str, int] = defaultdict(int)

    def timed(name: str, call: Callable[..., Any], *arguments: Any) -> Any:
        start = time.perf_counter()
        result = call(*arguments)
        seconds[name].append(time.perf_counter() - start)
        return result

    hansa.set_num_threads(1)
    for masters in run:
        new = _rounded(masters)
        timed("memcpy", copy)
        update = timed("make", plain.update, new)
        timed("apply", receiver.apply, update)
        timed("cast", casting.update, masters)
        sizes = {"xor": timed("xor", _xor_size, old, new), "relative": len(relative.update(new))}
        for name, each in (sizes | _sparse_sizes(old, new) | {"update": len(update)}).items():
            total[name] += each
        unlucky.take(plain, update)
        old = new

    def speed(name: str, peer: str = "memcpy") -> str:
        return f"{statistics.median(a / b for a, b in zip(seconds[peer], seconds[name], strict=True)):.2f}"

    def share(name: str) -> str:
        return f"{total[name] / _STEPS / size:.3%}"

    is_right = all(np.array_equal(*pair) for each in (served, unlucky.state) for pair in _pairs(each, old))
    return {
        "values changed in a step": f"{2 * total['changed'] / _STEPS / size:.2%}",
        "an update, as a share of the model": share("update"),
        "with `relative=True`": share("relative"),
        "XOR with zstd -3": share("xor"),
        "int32 positions and values with zstd -3": share("positions"),
        "the same with gaps for positions": share("gaps"),
        "making an update / `memcpy`": speed("make"),
        "making one from float32 masters / `memcpy`": speed("cast"),
        "making an update / XOR with zstd": speed("make", "xor"),
        "applying one / `memcpy`": speed("apply"),
        "bit for bit, after drops and restarts": "yes" if is_right else "NO",
    }


def weight_updates_table(_: Path) -> Table:
    yield ["learning rate", *(f"{rate:g}" for rate in _RATES)]
    columns = [_measure(rate) for rate in _RATES]
    for name in columns[0]:
        yield [name, *(column[name] for column in columns)]

"""The tables of packed weights: their size, and products from them."""

import statistics
import timeit
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

import hansa
from models import MODELS, NARROWED_MODELS
from rounds import Table, as_torch, median_seconds, memcpy_of

# One layer of Llama 3.2 1B, with the projections that share an input apart.
LAYER_SHAPES = [
    (2048, 2048),
    (512, 2048),
    (512, 2048),
    (2048, 2048),
    (8192, 2048),
    (8192, 2048),
    (2048, 8192),
]


def real_matrices(shapes: Sequence[Sequence[int]]) -> list[Any]:
    """SmolLM2's weights, over and over."""
    values = as_torch(MODELS[0].weights())
    matrices, start = [], 0
    for shape in shapes:
        count = torch.Size(shape).numel()
        start = start if start + count <= len(values) else 0
        matrices.append(values[start : start + count].reshape(*shape).clone())
        start += count
    return matrices


def pack_all(matrices: Sequence[Any]) -> list[hansa.Packed]:
    return [hansa.pack(matrix) for matrix in matrices]


def packed_size_table(_: Path) -> Table:
    yield ["model", "matrices, MB", "packed", "packing, GB/s", "/ memcpy"]
    for model in MODELS[0], *NARROWED_MODELS:
        tensors = [each.squeeze() for each in model.tensors() if each.dtype == model.dtype]
        matrices = [each.reshape(len(each), -1) for each in tensors if each.ndim > 1]
        size = sum(matrix.nbytes for matrix in matrices)
        share = sum(each.nbytes for each in pack_all(matrices)) / size
        seconds = median_seconds({"pack": partial(pack_all, matrices), "memcpy": memcpy_of(size)})
        speeds = size / seconds["pack"] / 1e9, seconds["memcpy"] / seconds["pack"]
        yield [model.name, f"{size / 1e6:.0f}", f"{share:.2%}", *(f"{speed:.2f}" for speed in speeds)]


def kept_plain(matrix: Any) -> hansa.Packed:
    """Exponents this scattered cannot be packed, so the same kernels read plain weights."""
    packed = hansa.pack(matrix * 2.0 ** torch.randint(-60, 60, matrix.shape[1:]).bfloat16())
    assert packed.nbytes == matrix.nbytes
    return packed


def multiply_all(linear: Any, inputs: dict[int, Any], weights: Sequence[Any]) -> None:
    for weight in weights:
        linear(inputs[weight.shape[1]], weight)


def packed_products_table(_: Path) -> Table:
    yield ["threads", "tokens", "packed, GB/s", "plain", "PyTorch", "/ plain", "/ PyTorch", "/ the better"]
    matrices = real_matrices(LAYER_SHAPES * 6)
    size = sum(matrix.nbytes for matrix in matrices)
    contenders = [
        (hansa.linear, pack_all(matrices)),
        (hansa.linear, [kept_plain(matrix) for matrix in matrices]),
        (torch.nn.functional.linear, matrices),
    ]
    for threads in 1, 2:
        hansa.set_num_threads(threads)
        torch.set_num_threads(threads)
        for tokens in 1, 4, 16, 128:
            inputs = {columns: torch.randn(tokens, columns).bfloat16() for _, columns in LAYER_SHAPES}
            calls = [partial(multiply_all, linear, inputs, weights) for linear, weights in contenders]
            rounds = [
                [timeit.timeit(call, number=1) for call in calls] for _ in range(3 if tokens > 16 else 15)
            ]
            ours, *others = (size / statistics.median(times) / 1e9 for times in zip(*rounds, strict=True))
            figures = ours, *others, *(ours / other for other in (*others, max(others)))
            yield [str(threads), str(tokens), *(f"{figure:.2f}" for figure in figures)]

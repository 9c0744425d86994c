"""The real weights that every benchmark runs on."""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors.torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

BFLOAT16_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLOAT32_MODELS = ["openai-community/gpt2", "sentence-transformers/all-MiniLM-L6-v2", "timm/resnet50.a1_in1k"]

_TYPES: dict[str, Any] = {"BF16": ml_dtypes.bfloat16, "F32": np.float32, "I64": np.int64}


@dataclass(frozen=True)
class Model:
    repository: str
    dtype: np.dtype[Any]
    is_narrowed: bool = False

    @property
    def name(self) -> str:
        return self.repository.split("/")[1] + (" as bfloat16" if self.is_narrowed else "")

    @property
    def path(self) -> Path:
        published = Path(hf_hub_download(self.repository, "model.safetensors"))
        if not self.is_narrowed:
            return published
        narrowed = Path(sys.prefix, "models", self.name)
        if not narrowed.exists():
            narrowed.parent.mkdir(exist_ok=True)
            tensors = safetensors.torch.load_file(published)
            safetensors.torch.save_file(
                {
                    name: each.bfloat16() if each.is_floating_point() else each
                    for name, each in tensors.items()
                },
                narrowed,
            )
        return narrowed

    def tensors(self) -> Iterator[NDArray[Any]]:
        data = np.fromfile(self.path, np.uint8)
        start = 8 + int(data[:8].view("<u8")[0])
        header = json.loads(data[8:start].tobytes())
        header.pop("__metadata__", None)
        for entry in sorted(header.values(), key=lambda entry: entry["data_offsets"]):
            begin, end = entry["data_offsets"]
            yield data[start + begin : start + end].view(_TYPES[entry["dtype"]]).reshape(entry["shape"])

    def weights(self) -> NDArray[Any]:
        """All tensors of the model's main type, as one array."""
        return np.concatenate([tensor.ravel() for tensor in self.tensors() if tensor.dtype == self.dtype])

    def matrix(self) -> NDArray[Any]:
        """Those in rows of the commonest length, so that Hansa has the same work as on the file."""
        lengths: Counter[int] = Counter()
        for tensor in self.tensors():
            lengths[math.prod(tensor.shape[1:])] += tensor.size
        [(length, _)] = lengths.most_common(1)
        weights = self.weights()
        return weights[: weights.size - weights.size % length].reshape(-1, length)


MODELS = [
    Model(BFLOAT16_MODEL, np.dtype(ml_dtypes.bfloat16)),
    *(Model(name, np.dtype(np.float32)) for name in FLOAT32_MODELS),
]

NARROWED_MODELS = [
    Model(name, np.dtype(ml_dtypes.bfloat16), is_narrowed=True)
    for name in (*FLOAT32_MODELS, "google/flan-t5-small")
]

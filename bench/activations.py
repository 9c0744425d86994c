"""What compress_activations saves on a real model, on the CPU."""

from pathlib import Path
from typing import Any

import torch
import transformers

import hansa.torch
from models import BFLOAT16_MODEL
from rounds import Table


def real_tokens(model: Path | str, batch: int, length: int) -> Any:
    """The text is this project's documentation."""
    text = "".join(page.read_text() for page in sorted(Path(__file__).parent.parent.glob("docs/*.md")))
    tokens = torch.tensor(transformers.AutoTokenizer.from_pretrained(model)(text, verbose=False).input_ids)
    return tokens[torch.arange(batch * length) % len(tokens)].reshape(batch, length)


def activations_table(_: Path) -> Table:
    yield ["model", "type", "tokens", "activations", "compressed", "less"]
    tokens = real_tokens(BFLOAT16_MODEL, 1, 2048)
    for dtype in "bfloat16", "float32":
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(
            BFLOAT16_MODEL, dtype=getattr(torch, dtype)
        )
        with hansa.torch.compress_activations(min_size=0) as context:
            output = model.train()(tokens, labels=tokens, use_cache=False)
        del output
        sizes = context.original_size, context.stored_size
        yield [
            BFLOAT16_MODEL.split("/")[1],
            dtype,
            str(tokens.numel()),
            *(f"{size / 1e6:,.0f} MB" for size in sizes),
            f"{1 - sizes[1] / sizes[0]:.1%}",
        ]

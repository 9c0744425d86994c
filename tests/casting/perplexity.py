"""What each format costs a real model's answers: the table in docs/benchmarks.md.

The text is the start of the language reference that comes with Python. Only the weights are quantised.
"""

import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import huggingface_hub
import torch
import transformers

import hansa

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOWS, WINDOW = 8, 512
FORMATS = [
    ("float16", None),
    ("float8_e4m3fn", None),
    *(("float8_e4m3fn", scale) for scale in ("tensor", "channel", "block")),
    ("hifloat8", "channel"),
    ("float8_e5m2", "channel"),
    *((name, None) for name in ("mxfp8", "mxfp6", "hifloat4", "nvfp4", "mxfp4", "float4_e2m1fn")),
]


def perplexity(folder, windows):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return (
            torch.stack([model(each[None], labels=each[None]).loss for each in windows]).mean().exp().item()
        )


def main():
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    text = "".join(topics[name] for name in sorted(topics))
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids
    windows = tokens[0, : WINDOWS * WINDOW].reshape(WINDOWS, WINDOW)
    with tempfile.TemporaryDirectory() as work:
        original, cast, back = (Path(work, name) for name in ("original", "cast", "back"))
        for name in "config.json", "model.safetensors":
            huggingface_hub.hf_hub_download(MODEL, name, local_dir=original)
        before = perplexity(original, windows)
        print(f"| `--to` | size | SNR, dB | perplexity | change | loss |\n{'|---' * 6}|")
        print(f"| the original | 100% | | {before:.2f} | | |")
        for to, scale in FORMATS:
            report = hansa.cast_path(original, cast, to, scale=scale, ignore_loader=True, force=True)
            hansa.cast_path(cast, back, "float32", force=True)
            after, size = perplexity(back, windows), report["size"]
            print(
                f"| `{to}{f' --scale {scale}' if scale else ''}` | {size['after'] / size['before']:.0%} | "
                f"{report['summary']['snr_db']:.1f} | {after:.2f} | {after / before - 1:+.1%} | "
                f"{report['verdict']['loss']} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

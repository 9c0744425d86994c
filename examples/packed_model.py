"""Generates text from a model whose weights are packed, and shows what that saves.

    python examples/packed_model.py [FOLDER OR HUB ID] [PROMPT]

It needs PyTorch and transformers. The model may be plain or compressed.
"""

import argparse
import time

from transformers import AutoModelForCausalLM, AutoTokenizer

import hansa
import hansa.torch


def main() -> None:
    parser = argparse.ArgumentParser(description="Generates text from packed weights.")
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("prompt", nargs="?", default="The capital of France is")
    arguments = parser.parse_args()

    model = hansa.from_pretrained(AutoModelForCausalLM, arguments.model, dtype="bfloat16", packed=True)
    # The model is packed already, so this only gives the report.
    print(hansa.torch.pack_model(model))

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    inputs = tokenizer(arguments.prompt, return_tensors="pt")
    start = time.perf_counter()
    [tokens] = model.generate(**inputs, max_new_tokens=20, do_sample=False)
    seconds = time.perf_counter() - start
    print(tokenizer.decode(tokens, skip_special_tokens=True))
    print(f"{(len(tokens) - inputs.input_ids.shape[1]) / seconds:.1f} tokens a second")


if __name__ == "__main__":
    main()

"""Fine-tunes a language model for 80 steps on Python's manual, to have a training run for `hansa series`.

    python examples/training_run.py MODEL RUN

It needs PyTorch, transformers and accelerate, and knows nothing of Hansa. It saves four checkpoints in the
folder RUN.
"""

import argparse
import pydoc_data.topics

from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

PASSAGE_TOKENS = 64


def main() -> None:
    parser = argparse.ArgumentParser(description="Makes a short training run.")
    parser.add_argument("model")
    parser.add_argument("run")
    arguments = parser.parse_args()

    text = "\n".join(pydoc_data.topics.topics.values())[:100_000]
    tokens = AutoTokenizer.from_pretrained(arguments.model)(text, verbose=False).input_ids
    starts = range(0, len(tokens) - PASSAGE_TOKENS, PASSAGE_TOKENS)
    passages = [tokens[start : start + PASSAGE_TOKENS] for start in starts]
    settings = TrainingArguments(
        arguments.run,
        learning_rate=2e-5,
        per_device_train_batch_size=1,
        max_steps=80,
        save_steps=20,
        use_cpu=True,
    )
    model = AutoModelForCausalLM.from_pretrained(arguments.model)
    Trainer(model, settings, train_dataset=[{"input_ids": each, "labels": each} for each in passages]).train()


if __name__ == "__main__":
    main()

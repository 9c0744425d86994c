"""A real fine-tune with transformers' Trainer: telling the parts of Python's manual apart."""

import pydoc_data.topics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

CHECKPOINTS = 12
_CLASSES = 4
_TOKENS = 32


def _examples(model: str) -> list[dict[str, Any]]:
    tokenize = transformers.AutoTokenizer.from_pretrained(model)
    return [
        {
            **tokenize(text, max_length=_TOKENS, truncation=True, padding="max_length"),
            "labels": number % _CLASSES,
        }
        for number, topic in enumerate(pydoc_data.topics.topics.values())
        for text in topic.split("\n\n")
    ]


def trainer_for(model: str, run: Path, save_steps: int, callbacks: Sequence[Any] = ()) -> Any:
    torch.manual_seed(0)
    settings = transformers.TrainingArguments(
        str(run),
        learning_rate=2e-5,
        per_device_train_batch_size=4,
        max_steps=CHECKPOINTS * save_steps,
        save_steps=save_steps,
        logging_steps=1,
        disable_tqdm=True,
        report_to=[],
        use_cpu=True,
    )
    network = transformers.AutoModelForSequenceClassification.from_pretrained(model, num_labels=_CLASSES)
    trainer = transformers.Trainer(
        network, settings, train_dataset=_examples(model), callbacks=list(callbacks)
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer

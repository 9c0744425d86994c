"""A Trainer for a tiny model. As a program, it trains on several ranks and then resumes."""

from tiny_models import SIZES, torch, transformers

STEPS = 24


def trainer_in(folder, *callbacks, seed=0, **settings):
    """`seed` gives only the first weights. Dropout makes the losses depend on the random numbers' state."""
    torch.manual_seed(seed)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, attention_dropout=0.1))
    rows = torch.randint(SIZES["vocab_size"], (40, 16), generator=torch.Generator().manual_seed(0))
    examples = [{"input_ids": row, "labels": row} for row in rows]
    arguments = transformers.TrainingArguments(
        str(folder),
        learning_rate=2e-5,
        per_device_train_batch_size=4,
        max_steps=STEPS,
        save_steps=2,
        logging_steps=1,
        disable_tqdm=True,
        report_to=[],
        use_cpu=True,
        **settings,
    )
    return transformers.Trainer(
        model, arguments, train_dataset=examples, eval_dataset=examples, callbacks=list(callbacks)
    )


def losses(trainer):
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def main():
    from hansa.trainer import SeriesCallback

    best = {
        "eval_strategy": "steps",
        "eval_steps": 2,
        "load_best_model_at_end": True,
        "greater_is_better": True,
    }
    first = trainer_in("run", SeriesCallback(), **best)
    first.train()
    resumed = trainer_in("run", SeriesCallback(), seed=5, **best)
    resumed.train("run/checkpoint-10")
    assert first.args.world_size == 2
    assert len(losses(first)) == STEPS
    assert losses(resumed) == losses(first)
    torch.testing.assert_close(resumed.model.state_dict(), first.model.state_dict(), rtol=0, atol=0)


if __name__ == "__main__":
    main()

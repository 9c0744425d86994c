"""Keeps the checkpoints of transformers' Trainer as a series.

Trainer(model, args, ..., callbacks=[hansa.trainer.SeriesCallback()])
"""

import contextlib
import functools
import inspect
import os
import shutil
import subprocess
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerCallback, trainer_utils

from hansa._calls import chain_length
from hansa._errors import ArgumentError, DataError, UnsupportedError, flag
from hansa._paths import decompress_path
from hansa._runtime import COMMAND
from hansa._system import yield_cores

__all__ = ["SeriesCallback"]

# Trainer pushes nothing to the Hub whose name starts so.
_RESTORED = "_hansa-restored"
_find_last: Callable[[str], str | None] = trainer_utils.get_last_checkpoint


class _Background:
    """Runs the command, one at a time. In a process of its own, not even a crash of it stops the training."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wanted: list[str] | None = None
        self._thread: threading.Thread | None = None
        self._messages: list[str] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return _Background, ()

    def _run(self, arguments: list[str]) -> None:
        try:
            with subprocess.Popen(
                [COMMAND, *arguments], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace"
            ) as process:
                with contextlib.suppress(OSError):
                    yield_cores(process.pid)
                lines = process.communicate()[1].splitlines()
        except OSError as error:
            self._messages.append(f"hansa series could not be started: {error}")
            return
        # The other lines are summaries. Trainer deletes checkpoints whenever it likes, which is no news.
        self._messages += [
            line for line in lines if line.startswith("hansa: ") and not line.endswith("it meanwhile")
        ]
        if process.returncode:
            self._messages.append(
                f"hansa series ended with the status {process.returncode}; no checkpoint is lost"
            )

    def _serve(self) -> None:
        while True:
            with self._lock:
                arguments, self._wanted = self._wanted, None
                if arguments is None:
                    self._thread = None
                    return
            self._run(arguments)

    def ask(self, arguments: list[str]) -> None:
        with self._lock:
            self._wanted = arguments
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="hansa", daemon=True)
                try:
                    thread.start()
                    self._thread = thread
                except RuntimeError as error:
                    self._messages.append(f"hansa series could not be started: {error}")

    def wait(self) -> None:
        if thread := self._thread:
            thread.join()

    def report(self) -> None:
        while self._messages:
            # A filter that makes warnings errors must not end the training.
            with contextlib.suppress(Warning):
                warnings.warn(self._messages.pop(0), stacklevel=3)


def _is_compressed(checkpoint: str | os.PathLike[str]) -> bool:
    """One that Trainer has saved over again has a plain file beside each archive."""
    return any(not archive.with_suffix("").exists() for archive in Path(checkpoint).rglob("?*.hansa"))


def _restore(checkpoint: str, folder: Path, *, must_be_whole: bool) -> None:
    """Restoring only warns of a file that is missing, and Trainer would resume without it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        decompress_path(checkpoint, folder)
    for text in (str(each.message) for each in caught):
        if must_be_whole and "this is missing" in text:
            raise DataError(f"{text}; to resume without it, delete the checkpoint's .hansa-manifest")
        warnings.warn(text, stacklevel=2)


class SeriesCallback(TrainerCallback):
    """Runs `hansa series` on the output folder after each save, in the background and on the rank that saves.

    `resume_from_checkpoint` and `load_best_model_at_end` then work with any checkpoint. `chain` and `best`
    are as in `hansa.series`. With `all`, the newest checkpoint is stored too once training has ended. A
    failure gives a warning, and leaves the checkpoint as it is.
    """

    def __init__(self, *, all: bool = False, chain: int = 8, best: bool = False, threads: int = 1) -> None:
        if type(threads) is not int or threads < 1:
            raise ArgumentError("threads must be a whole number from 1 on")
        self._options = [f"--chain={chain_length(chain)}", f"--threads={threads}"]
        self._options += ["--best"] if flag(best, "best") else []
        self._takes_all = flag(all, "all")
        self._background = _Background()
        self._has_saved = False
        _teach_trainer()

    def _ask(self, args: Any, *options: str) -> None:
        self._background.ask(["series", os.path.abspath(args.output_dir), *self._options, *options])

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A launcher may send the callback to another process."""
        vars(self).update(state)
        _teach_trainer()

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._background.report()
        if args.should_save:
            self._has_saved = True
            self._drop_restored(args)
            self._ask(args)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._has_saved:
            self._ask(args, *(["--all"] if self._takes_all else []))
            self._background.wait()
        self._has_saved = False
        self._background.report()

    def _drop_restored(self, args: Any) -> None:
        """A search for the batch size may resume once more."""
        if not args.auto_find_batch_size:
            shutil.rmtree(Path(args.output_dir, _RESTORED, "resumed"), ignore_errors=True)

    @contextlib.contextmanager
    def _as_plain(self, args: Any, checkpoint: Any, purpose: str) -> Iterator[Any]:
        """Gives a folder that Trainer can read. All ranks come here together."""
        restored = Path(args.output_dir, _RESTORED, purpose)
        try:
            with args.main_process_first(local=args.save_on_each_node, desc="restoring a checkpoint"):
                if args.should_save:
                    self._background.wait()
                    shutil.rmtree(restored, ignore_errors=True)
                    if _is_compressed(checkpoint):
                        _restore(checkpoint, restored, must_be_whole=purpose == "resumed")
            yield str(restored) if _is_compressed(checkpoint) else checkpoint
        finally:
            if args.should_save:
                shutil.rmtree(restored, ignore_errors=True)
                with contextlib.suppress(OSError):
                    restored.parent.rmdir()


def _callback_of(trainer: Any) -> SeriesCallback | None:
    return next(
        (each for each in trainer.callback_handler.callbacks if isinstance(each, SeriesCallback)), None
    )


def _resuming(train: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(train)
    def wrapped(self: Any, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        callback, checkpoint = _callback_of(self), resume_from_checkpoint
        if callback and checkpoint is True:
            checkpoint = _find_last(self.args.output_dir)
        if not callback or not checkpoint:
            return train(self, resume_from_checkpoint, *args, **kwargs)
        with callback._as_plain(self.args, checkpoint, "resumed") as folder:
            return train(self, folder, *args, **kwargs)

    return wrapped


def _loading_best(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def wrapped(self: Any, *args: Any, **kwargs: Any) -> Any:
        callback, checkpoint = _callback_of(self), self.state.best_model_checkpoint
        if not callback or not checkpoint:
            return load(self, *args, **kwargs)
        with callback._as_plain(self.args, checkpoint, "best") as folder:
            self.state.best_model_checkpoint = folder
            try:
                result = load(self, *args, **kwargs)
            finally:
                self.state.best_model_checkpoint = checkpoint
            # No rank may still be reading when the folder goes.
            self.accelerator.wait_for_everyone()
            return result

    return wrapped


@functools.cache
def _teach_trainer() -> None:
    """Trainer has no hook for loading, so two of its methods are wrapped, for trainers with the callback."""
    trainer: Any = Trainer
    parameters = list(inspect.signature(Trainer.train).parameters)
    if parameters[1:2] != ["resume_from_checkpoint"] or not hasattr(Trainer, "_load_best_model"):
        raise UnsupportedError(
            "this version of transformers has a Trainer that Hansa does not know; "
            "use transformers 5.27, or run `hansa series` without the callback"
        )
    trainer.train = _resuming(Trainer.train)
    trainer._load_best_model = _loading_best(Trainer._load_best_model)

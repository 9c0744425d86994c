"""Casts tiny models to each format, loads them with their own loaders, and compares their outputs.

A cell is right, refused or wrong. Run as a program, this prints the table in docs/quantize.md.
"""

import contextlib
import json
import re
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import torch
import transformers
from transformers.integrations import finegrained_fp8
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

import hansa
from casting import names, tiny_models


@dataclass
class Format:
    to: str
    scale: str | None
    # The largest relative distance from the original's outputs. Ignored or misplaced scales give 1 or more.
    limit: float
    # The same for each parameter. One wrong layer may hardly move the outputs, but it shows here.
    parameter_limit: float
    stays_in_fp8: bool = False


FORMATS = {
    "float16": Format("float16", None, 0.05, 0.004),
    # With no scales, small vectors become zero.
    "e4m3fn": Format("float8_e4m3fn", None, 0.3, 1.001),
    "by tensor": Format("float8_e4m3fn", "tensor", 0.2, 0.04),
    "by channel": Format("float8_e4m3fn", "channel", 0.2, 0.04),
    "by block": Format("float8_e4m3fn", "block", 0.2, 0.04),
    "by block, as FP8": Format("float8_e4m3fn", "block", 0.2, 0.04, stays_in_fp8=True),
    "mxfp8": Format("mxfp8", None, 0.2, 0.05),
    "mxfp4": Format("mxfp4", None, 0.75, 0.2),
    "nvfp4": Format("nvfp4", None, 0.75, 0.15),
}
# From the model as Hansa dequantises it. A loader may round a scale to bfloat16 before it multiplies.
TWIN_LIMIT, TWIN_PARAMETER_LIMIT = 0.06, 0.01


def product_by_tiles(inputs, weight, scales, tile, bias=None, *_):
    spread = scales.float().repeat_interleave(tile[0], 0).repeat_interleave(tile[1], 1)
    values = weight.float() * spread[: weight.shape[0], : weight.shape[1]]
    return torch.nn.functional.linear(inputs, values.to(inputs.dtype), bias)


@contextlib.contextmanager
def as_on_a_gpu():
    """transformers then keeps FP8 in its own layers. Only their kernel is replaced."""
    with (
        mock.patch.object(FineGrainedFP8HfQuantizer, "validate_environment"),
        mock.patch.object(finegrained_fp8, "fp8_linear", product_by_tiles),
    ):
        yield


def load(cls, folder, **options):
    if issubclass(cls, transformers.PreTrainedModel):
        options["experts_implementation"] = "eager"
    model, report = cls.from_pretrained(folder, output_loading_info=True, dtype=torch.bfloat16, **options)
    stray = sorted({*report["missing_keys"], *report["unexpected_keys"]})
    assert not stray, f"the loader misses or ignores {stray[0]}"
    return model


def outputs_of(model, inputs):
    typed = {
        name: each.bfloat16() if torch.is_tensor(each) and each.is_floating_point() else each
        for name, each in inputs.items()
    }
    with torch.no_grad():
        # As generate() does.
        if getattr(model.config, "is_encoder_decoder", False):
            typed["encoder_outputs"] = model.get_encoder()(typed[model.main_input_name])
        # As sentence-transformers does, which passes over the hooks of the whole model.
        result = model.forward(**typed)
    both = [result[name] for name in ("text_embeds", "image_embeds") if name in result]
    return (torch.cat(both) if both else result[0]).float()


def distance(got, want):
    return ((got - want).norm() / want.norm()).item()


def check_parameters(model, reference, limit, whose):
    own = dict(model.named_parameters())
    for name, want in reference.named_parameters():
        error, size = ((each.float().norm().item()) for each in (own[name].float() - want.float(), want))
        # float16 has no finer steps, and some biases start next to zero.
        assert error <= limit * size + 2**-24 * want.numel() ** 0.5, (
            f"{name} is {error / max(size, 1e-30):.3g} off {whose}"
        )


def check_ignored(settings, twin, original):
    """Servers go by this list, though transformers does not when it dequantises as it loads."""
    for name, layer in twin.named_modules():
        if isinstance(layer, torch.nn.Linear) and layer.weight.any():
            is_kept = torch.equal(layer.weight, original.get_submodule(name).weight)
            assert names.is_ignored(name, settings) == is_kept, (
                f"the list of ignored layers is wrong for {name}"
            )


def is_left_unscaled(kept):
    is_stack_of_experts = len(kept["shape"]) == 3 and min(kept["shape"][1:]) >= 64
    return kept["reason"] == "loader" or is_stack_of_experts


class Subject:
    """A model that is saved in a folder."""

    def __init__(self, model, inputs, folder):
        self.cls, self.inputs, self.folder = type(model), inputs, Path(folder)
        is_diffusers = not isinstance(model, transformers.PreTrainedModel)
        (model if is_diffusers else model.bfloat16()).save_pretrained(self.folder / "original")
        # Some models change their weights as they run.
        self.original, self.expected = self.load("original"), outputs_of(self.load("original"), inputs)

    def load(self, name, **options):
        return load(self.cls, self.folder / name, **options)

    def check(self, form):
        hansa.cast_path(self.folder / "cast", self.folder / "twin", "bfloat16", force=True)
        twin = self.load("twin")
        check_parameters(twin, self.original, form.parameter_limit, "the original")
        settings = json.loads((self.folder / "cast/config.json").read_text()).get("quantization_config", {})
        if "ignore" in settings:
            check_ignored(settings, twin, self.original)
        with as_on_a_gpu() if form.stays_in_fp8 else contextlib.nullcontext():
            model = self.load("cast")
            if not form.stays_in_fp8:
                check_parameters(model, twin, TWIN_PARAMETER_LIMIT, "its dequantised twin")
            got = outputs_of(model, self.inputs)
        if form.scale in ("tensor", "channel"):
            # A user may ask for this, to keep FP8 on a GPU.
            self.load("cast", quantization_config=transformers.CompressedTensorsConfig(dequantize=False))
        for name, want, limit in (
            ("its dequantised twin", outputs_of(twin, self.inputs), TWIN_LIMIT),
            ("the original", self.expected, form.limit),
        ):
            assert distance(got, want) < limit, f"{distance(got, want):.3g} off {name}"

    def cell(self, form, keep=()):
        """Gives "right", "in part" or "refused", and raises if the result is wrong."""
        try:
            report = hansa.cast_path(
                self.folder / "original",
                self.folder / "cast",
                form.to,
                scale=form.scale,
                keep=keep,
                force=True,
            )
        except hansa.UnsupportedError:
            return "refused"
        assert report["tensors"], "nothing was converted"
        self.check(form)
        return "in part" if any(map(is_left_unscaled, report["kept"])) else "right"


def transformers_subject(name, folder):
    changes = next(kind[name] for kind in tiny_models.TRANSFORMERS.values() if name in kind)
    model = tiny_models.build(name, changes)
    return Subject(model, tiny_models.inputs_for(model), folder)


def row_of(subject):
    for name, form in FORMATS.items():
        try:
            yield subject.cell(form)
        except Exception as problem:
            print(f"WRONG: {subject.cls.__name__}, {name}: {problem!r:.300}", file=sys.stderr)
            yield "WRONG"


def main(wanted):
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    counts = {"transformers": Counter(), "diffusers": Counter()}
    alike = defaultdict(list)

    def report(library, kind, subject):
        cells = tuple(row_of(subject))
        counts[library].update(cells)
        alike[kind, cells].append(
            re.sub(r"For[A-Z]\w+|(LMHead|Transformer\dD)?Model$", "", subject.cls.__name__)
        )

    for kind, classes in tiny_models.TRANSFORMERS.items():
        for name in classes:
            if not wanted or name in wanted:
                with tempfile.TemporaryDirectory() as folder:
                    report("transformers", kind, transformers_subject(name, folder))
    for model, inputs in tiny_models.diffusers_models() if not wanted or "diffusers" in wanted else ():
        with tempfile.TemporaryDirectory() as folder:
            report("diffusers", "diffusers", Subject(tiny_models.roughen(model), inputs, folder))
    print("| architectures |", " | ".join(FORMATS), "|\n" + "|---" * (1 + len(FORMATS)) + "|")
    for (kind, cells), members in alike.items():
        print(f"| *{kind}:* {', '.join(members)} |", " | ".join(cells), "|")
    for library, count in counts.items():
        print(f"\n{library}: {dict(count)}")
    own = counts["transformers"]
    is_enough = wanted or own["right"] + own["in part"] >= 0.9 * own.total()
    return not is_enough or any(count["WRONG"] for count in counts.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

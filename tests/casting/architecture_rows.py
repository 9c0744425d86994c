"""Writes src/convert/architecture_rows.h from the installed transformers and diffusers."""

import itertools
import re
import textwrap
from collections import defaultdict
from dataclasses import dataclass, field

import diffusers
import transformers

from casting import structures
from helpers import ROOT

# Taken for linear layers in any architecture whose row does not say otherwise.
COMMON = """q_proj k_proj v_proj o_proj out_proj qkv_proj gate_proj up_proj down_proj gate_up_proj q_a_proj
q_b_proj kv_a_proj_with_mqa kv_b_proj query key value dense query_key_value dense_h_to_4h dense_4h_to_h fc1
fc2 qkv wq wk wv wo wqkv w1 w2 w3 wi_0 wi_1 W_pack""".split()  # noqa: SIM905
# These set a state-space layer's steps. They are small, and servers never scale them.
DELICATE = {"x_proj", "dt_proj"}
# A layer this narrow gives scores, as a router does.
NARROWEST = 16
# What shows only when a model runs. The sweep has each of these.
FOUND_BY_RUNNING = {
    # It divides these weights in place.
    "rwkv": {"direct": ["attention.output", "feed_forward.value"]},
}


def shape_of(name):
    return ".".join("#" if part.isdigit() else part for part in name.split("."))


def stretches(name):
    return [each.strip(".") for each in shape_of(name).split("#")]


def is_in_stack(layer):
    return ".#." in shape_of(layer)


def are_numbered_alike(first, second):
    numbers = [[part for part in each.split(".") if part.isdigit()] for each in (first, second)]
    return numbers[0] == numbers[1] and [*map(bool, stretches(first))] == [*map(bool, stretches(second))]


def ends_as(name, ending):
    return name == ending or name.endswith(f".{ending}")


def endings(wanted, others):
    """For each wanted layer, the shortest ending of its name that fits none of the others."""
    found = set()
    for name in wanted:
        parts = name.split(".")
        choices = (".".join(parts[-count:]) for count in range(1 + (parts[-1] == "#"), len(parts) + 1))
        found.add(next((each for each in choices if not any(ends_as(o, each) for o in others)), name))
    return found


def renaming(old, new):
    old, new = old.split("."), new.split(".")
    while len(old) > 1 and len(new) > 1 and old[-1] == new[-1]:
        old, new = old[:-1], new[:-1]
    return f"{'.'.join(old)}>{'.'.join(new)}"


def nested_types(config):
    for part in config.values():
        if isinstance(part, dict):
            yield from filter(None, [part.get("model_type"), *nested_types(part)])


@dataclass
class Findings:
    """Over all the classes of one model type. Layers are named as in the file, with # for numbers."""

    prefixes: list
    layers: dict = field(default_factory=lambda: defaultdict(set))
    loaded_as: dict = field(default_factory=lambda: defaultdict(set))
    unstored: set = field(default_factory=set)
    renames: set = field(default_factory=set)
    float32: set = field(default_factory=set)
    float32_beside_float16: set = field(default_factory=set)

    parts: set = field(default_factory=set)
    limits: set = field(default_factory=set)  # the fields of the row that hold for every layer

    def bare(self, name):
        return next((name.removeprefix(f"{p}.") for p in self.prefixes if name.startswith(f"{p}.")), name)

    def note_renaming(self, old, new):
        # A pattern lets a prefix come or go, but not turn into another.
        swaps_prefix = old != self.bare(old) and old.partition(".")[0] != new.partition(".")[0]
        for loaded in self.bare(new), new if swaps_prefix else self.bare(new):
            pairs = zip(stretches(self.bare(old)), stretches(loaded), strict=True)
            self.renames |= {renaming(*pair) for pair in pairs if pair[0] != pair[1]}

    def note_float32(self, model):
        for key in "float32", "float32_beside_float16":
            pieces = getattr(self, key)
            pieces |= {each for each in model[key] if re.fullmatch(r"[\w.]+", each)}
            for name, (_, loaded, _) in model["tensors"].items():
                if any(re.search(each, loaded) for each in model[key]) and not any(p in name for p in pieces):
                    pieces.add([each for each in stretches(name) if each][-1])

    def note_experts(self, model):
        """Returns whether each module of experts comes from one list of them in the file."""
        pairs = {
            (name.partition(".experts.")[0] + ".experts", loaded.rpartition(".")[0])
            for name, (_, loaded, traits) in model["tensors"].items()
            if ".experts." in name and "expert" in traits
        }
        pairs = {pair for pair in pairs if are_numbered_alike(*map(self.bare, pair))}
        for pair in pairs:
            self.note_renaming(*pair)
        return sorted(new for _, new in pairs) == model["experts"] and len(dict(pairs)) == len(pairs)

    def note_limits(self, model):
        self.limits |= {"unloadable"} if model["splits_weights"] else set()
        self.limits |= {"tiles_only"} if model["has_replaced_modules"] else set()
        # On its way through a converter, a weight that is not packed like the others is lost.
        if any(
            "converted" in traits and ".experts." not in name
            for name, (*_, traits) in model["tensors"].items()
        ):
            self.limits.add("unpacked")

    def note(self, model):
        self.parts |= set(nested_types(model["config"]))
        self.note_limits(model)
        self.note_float32(model)
        has_plain_experts = self.note_experts(model)
        wide = model["float32"] + model["float32_beside_float16"]
        twins = set()
        for name, (shape, loaded, traits) in model["tensors"].items():
            layer, target = name.removesuffix(".weight"), loaded.removesuffix(".weight")
            if len(shape) != 2 or layer == name or not is_in_stack(layer):
                continue
            has_twin = "linear" in traits and are_numbered_alike(self.bare(layer), self.bare(target))
            if has_twin:
                twins.add(target)
                self.note_renaming(layer, target)
            is_fit = (has_twin and is_in_stack(target)) or ("expert" in traits and has_plain_experts)
            is_fit &= "tied" not in traits and not any(re.search(each, loaded) for each in wide)
            own = shape_of(self.bare(layer))
            self.layers[own] |= {*traits, *([] if is_fit else ["never"])}
            self.layers[own] |= {"narrow"} if min(shape) < NARROWEST else set()
            self.loaded_as[own].add(shape_of(self.bare(target)))
        self.unstored |= {
            shape_of(self.bare(each)) for each in model["linear"] if is_in_stack(each) and each not in twins
        }

    def mistakable(self):
        """Where one layer is renamed to what its neighbour is called, a pattern for either would fit both."""
        renamed = {tuple(each.split(">")) for each in self.renames}
        by_block = defaultdict(list)
        for name, targets in self.loaded_as.items():
            by_block[tuple(stretches(name)[:-1])].append((name, {stretches(each)[-1] for each in targets}))
        return {
            name
            for block in by_block.values()
            for (name, ends), (other, others_ends) in itertools.permutations(block, 2)
            for end in ends - others_ends
            if end == stretches(other)[-1] or (stretches(other)[-1], end) in renamed
        }

    def row(self):
        def having(trait, among):
            return {name for name in among if trait in self.layers[name]}

        never = having("never", self.layers) | {
            name
            for name, targets in self.loaded_as.items()
            if any(ends_as(each, ending) for each in targets for ending in self.unstored)
        }
        never |= self.mistakable()
        fit = set(self.layers) - never
        named = fit - having("narrow", fit)
        linear = endings(named, ()) - {*COMMON, *DELICATE}
        taken = {name for name in self.layers if any(ends_as(name, each) for each in (*COMMON, *linear))}
        fit &= taken

        direct = having("direct", fit)
        return {
            "prefixes": self.prefixes,
            "parts": sorted(self.parts),
            "linear": sorted(linear),
            "never": sorted(endings(never & taken, fit)),
            "direct": ["*"] if direct and direct == fit else sorted(endings(direct, fit - direct)),
            "unstored": sorted(self.unstored),
            "renames": sorted(self.renames),
            "float32": sorted(self.float32),
            "float32_beside_float16": sorted(self.float32_beside_float16),
        } | {name: ["*"] for name in sorted(self.limits)}


def transformers_row(models):
    if not models:
        return {"unchecked": ["*"]}
    findings = Findings(sorted({model["prefix"] for model in models} - {""}))
    for model in models:
        findings.note(model)
    return findings.row()


def diffusers_rows():
    """It keeps a module in float32 if a whole part of its name is listed."""
    for name in sorted(dir(diffusers.models)):
        parts = getattr(getattr(diffusers.models, name), "_keep_in_fp32_modules", None)
        if parts:
            yield name, {"float32": sorted(f".{each}." for each in set(parts))}


def literal(words, indent):
    lines = textwrap.wrap(" ".join(words), 100 - indent, drop_whitespace=False, break_long_words=False)
    return f"\n{' ' * indent}".join(f'"{line}"' for line in lines)


def spell(name, row):
    fields = [f'"{name}"', *(f".{key} = {literal(words, 9)}" for key, words in row.items() if words)]
    fields += [".prefixes = NULL"] * (len(fields) == 1)
    line = f"    {{{', '.join(fields)}}},"
    return line if len(line) <= 110 else "    {" + ",\n     ".join(fields) + "},"


def write(described):
    rows = [
        *((name, transformers_row(models) | FOUND_BY_RUNNING.get(name, {})) for name, models in described),
        *diffusers_rows(),
    ]
    lines = [
        f"/* What transformers {transformers.__version__} and diffusers {diffusers.__version__} make of each"
        " architecture's tensors.",
        " * Do not edit this: `scripts/check-models rows` writes it. */",
        "#ifndef HANSA_CONVERT_ARCHITECTURE_ROWS_H",
        "#define HANSA_CONVERT_ARCHITECTURE_ROWS_H\n",
        '#include "convert/architectures.h"\n',
        "/* clang-format off */",
        f"static const char common_linear_layers[] =\n    {literal(COMMON, 4)};\n",
        "static const architecture architecture_rows[] = {",
        *(spell(name, row) for name, row in rows),
        "};",
        "/* clang-format on */\n",
        "#endif\n",
    ]
    (ROOT / "src/convert/architecture_rows.h").write_text("\n".join(lines))


if __name__ == "__main__":
    write(structures.describe_all())

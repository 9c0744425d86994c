"""The last table: each speed and size that Hansa aims at, beside what the other tables measured."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import hansa
from models import MODELS
from rounds import Table

Rows = Sequence[Sequence[str]]
Figures = Callable[[Rows], list[float]]


def column(name: str, rows_like: str = "", *, occurrence: int = 0) -> Figures:
    """Takes a column's figures, from the rows whose cells, joined by `|`, begin with a pattern."""

    def figures(rows: Rows) -> list[float]:
        place = [number for number, heading in enumerate(rows[0]) if heading == name][occurrence]
        return [float(row[place].rstrip("%")) for row in rows[1:] if re.match(rows_like, "|".join(row))]

    return figures


def points_under_peers(rows: Rows) -> list[float]:
    sizes = (column(name, r"[^|]*\|bfloat16")(rows) for name in ("Hansa", "lmzip", "OpenZL"))
    return [min(peers) - ours for ours, *peers in zip(*sizes, strict=True)]


@dataclass(frozen=True)
class Target:
    work: str
    table: str
    figures: Figures
    least: float | None = None
    least_with_avx2: float | None = None


MODEL = re.escape(MODELS[0].name)
FILE, BEST = rf"{MODEL}\|", rf"{MODEL}, `--best`\|"

TARGETS = [
    Target("bfloat16 decompress / memcpy", "memory", column("/ memcpy", FILE + "decompress"), 1.0, 0.9),
    Target("bfloat16 compress / memcpy", "memory", column("/ memcpy", FILE + "compress"), 0.7, 0.5),
    Target("bfloat16 decompress, GB/s", "zipnn", column("GB/s", "decompress")),
    Target("bfloat16 decompress / ZipNN", "zipnn", column("/ ZipNN", "decompress")),
    Target("bfloat16 compress, GB/s", "zipnn", column("GB/s", "compress")),
    Target("bfloat16 compress / ZipNN", "zipnn", column("/ ZipNN", "compress")),
    Target("compress, two threads / one", "memory", column("/ one thread", FILE + "compress"), 1.8),
    Target("compress, two threads / two apart", "memory", column("/ two apart", FILE + "compress")),
    Target("bfloat16 size, points under lmzip and OpenZL", "size", points_under_peers, 0.01),
    Target("`--best` compress / memcpy", "memory", column("/ memcpy", BEST + "compress"), 0.10),
    Target("`--best` decompress / memcpy", "memory", column("/ memcpy", BEST + "decompress"), 0.36),
    Target("dequantise / copy bound", "quantize", column("/ copy bound", occurrence=1), 0.8),
    Target("quantise / copy bound", "quantize", column("/ copy bound"), 0.7),
    Target("permuted copies / memcpy, geometric mean", "copy", column("/ memcpy", r"\*\*geometric"), 0.75),
    Target("permuted copies / memcpy, the least", "copy", column("/ memcpy", r"\*\*least"), 0.5),
    Target("hot casts / copy bound", "casts", column("/ copy bound"), 0.9),
    Target("HANS decode / memcpy", "hans", column("/ memcpy", r"[^|]*\|1\|"), 0.85),
    Target("HANS encode / memcpy", "hans", column("/ memcpy", r"[^|]*\|1\|", occurrence=1), 0.85),
    Target("`load_file` from the page cache / safetensors", "loading", column("the better / Hansa"), 1.0),
    Target("`load_file` from disk / safetensors", "loading", column("the same from disk"), 1.3),
    Target("casts from complex types / NumPy", "numpy-casts", column("/ NumPy", r"\*\*.*complex"), 1.0),
    Target("packed, one token / the better", "packed-products", column("/ the better", r"\d\|1\|"), 1.2),
    Target("packed, 4 tokens / PyTorch", "packed-products", column("/ PyTorch", r"\d\|4\|"), 1.0),
    Target("packed, 128 tokens / PyTorch", "packed-products", column("/ PyTorch", r"\d\|128\|"), 0.8),
    Target("packing, GB/s", "packed-size", column("packing, GB/s"), 1.0),
]


def tables_under(isa: str, build: Path, names: Sequence[str]) -> dict[str, Rows]:
    """A process uses only one instruction set, so the tables are printed by another."""
    command = [sys.executable, str(Path(__file__).with_name("main.py")), str(build), *names]
    # PyTorch is held to AVX2 along with Hansa, as it would be on such a CPU.
    peers = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"} if isa == "avx2" else {}
    output = subprocess.check_output(command, text=True, env={**os.environ, **peers, "HANSA_ISA": isa})
    tables: dict[str, Rows] = {}
    for section in output.split("\n## ")[1:]:
        name, *lines = section.splitlines()
        tables[name] = [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]
    return tables


def verdict(figures: Sequence[float], least: float | None) -> list[str]:
    """The range and the target. A range that falls short is bold, and says how many of its figures do."""
    shown = " to ".join(dict.fromkeys(f"{figure:.2f}" for figure in (min(figures), max(figures))))
    if least is None:
        return [shown, ""]
    short = sum(figure < least for figure in figures)
    count = f" ({short} of {len(figures)} under)" if len(figures) > 1 else ""
    return [f"**{shown}**{count}" if short else shown, f"{least:g}"]


def targets_table(build: Path, printed: Mapping[str, Rows]) -> Table:
    """Takes the tables that are already printed, and measures the rest."""
    isas = list(dict.fromkeys([hansa.isa(), hansa.isa().replace("avx512", "avx2")]))
    tables: dict[str, dict[str, Rows]] = {}
    for isa in isas:
        # Sizes are the same for every instruction set.
        known = dict(printed) if isa == isas[0] else {"size": tables[isas[0]]["size"]}
        missing = sorted({target.table for target in TARGETS} - known.keys())
        tables[isa] = known | (tables_under(isa, build, missing) if missing else {})
    yield ["work", *(heading for isa in isas for heading in (isa, "target"))]
    for target in TARGETS:
        row = [target.work]
        for isa in isas:
            least = target.least_with_avx2 if isa == "avx2" and target.least_with_avx2 else target.least
            row += verdict(target.figures(tables[isa][target.table]), least)
        yield row

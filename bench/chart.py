"""Draws the README's chart: each compressor's size and speeds on one model, from the tables' own rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

Rows = Sequence[Sequence[str]]

CONTENDERS = "Hansa", "ZipNN", "OpenZL", "lmzip", "zstd -3"


def draw_chart(tables: Mapping[str, Rows], path: Path) -> None:
    size, peers = tables["size"], tables["peers"]
    panels = {
        "size, % (smaller is better)": dict(zip(size[0], size[1], strict=True)),
        "compress, GB/s": dict(zip(peers[0], peers[1], strict=True)),
        "decompress, GB/s": dict(zip(peers[0], peers[2], strict=True)),
    }
    figure = Figure(figsize=(9, 2.3), layout="constrained")
    figure.suptitle(f"{size[1][0]}, {size[1][1]}, on one thread", fontweight="bold", fontsize=11)
    for axes, (title, row) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        figures = [row[name].rstrip("%") for name in CONTENDERS]
        colours = ["#1f6fb2", *["#b4bac1"] * (len(CONTENDERS) - 1)]
        axes.bar_label(axes.barh(CONTENDERS, list(map(float, figures)), color=colours), figures, padding=3)
        axes.set(title=title, xticks=[], xmargin=0.2, ylim=(len(CONTENDERS) - 0.5, -0.5))
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hansa"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})

"""A chart of ratios beside their targets, for docs/performance.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib  # type: ignore[import]
from matplotlib.figure import Figure  # type: ignore[import]

MET = "#0072b2"
MISSED = "#e69f00"


class Bar(NamedTuple):
    """Higher is better, and 1 is level with the rival."""

    label: str
    ratio: float
    target: float


def draw_chart(path: Path, title: str,
               rows: Sequence[tuple[str, float, float]]) -> None:
    """Write an SVG with a bar for each (label, ratio, target), from 1x."""
    labels, ratios, targets = zip(*rows)
    places = range(len(rows))
    figure = Figure(figsize=(9, 1.3 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for name, colour, met in ("met", MET, True), ("missed", MISSED, False):
        chosen = [i for i in places if (ratios[i] >= targets[i]) == met]
        if chosen:
            axes.barh(chosen, [ratios[i] - 1 for i in chosen], left=1,
                      height=0.6, color=colour, label=name)
    axes.scatter(targets, places, marker="|", s=200, color="black",
                 label="target", zorder=3)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlim(min(1, *ratios, *targets) / 1.2,
                  max(1, *ratios, *targets) * 1.2)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_yticks(places, labels)
    axes.secondary_yaxis("right").set_yticks(
        places, [f"{ratio:.2f}x" for ratio in ratios])
    axes.set_title(title)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=2,
                ncol=3, frameon=False)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, format="svg", metadata={"Date": None})

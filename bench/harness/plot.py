"""Line plots, with a logarithmic horizontal axis."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def plot(file: Path, across: str, up: str, xs: Sequence[int], lines: Mapping[str, Sequence[float]]) -> None:
    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    for name, ys in lines.items():
        axes.plot(xs, ys, marker="o", label=name)
    axes.set(xscale="log", xlabel=across, ylabel=up, ylim=(0, None))
    axes.set_xticks(xs, [f"{x:,}" for x in xs])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    # Text stays text and ids stay the same, so that a new run changes few lines of the file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tupled"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})

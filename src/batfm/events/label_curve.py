"""The picture of what pretraining saves in labels."""

from pathlib import Path
from typing import Any

from batfm.storage.atomic import atomic_write

SHARES = (0.0625, 0.25, 1)


def draw_curve(points: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", ylim=(0, 1), ylabel="mean average precision")
    for key, title in (("pretrained", "pretrained"), ("scratch", "from scratch")):
        axes.plot(SHARES, [point[key] for point in points], "o-", label=title)
    axes.set_xticks(SHARES, [f"{p['share']:.0%}\n{p['recordings']} recordings" for p in points])
    axes.set_xlabel("share of the labels")
    axes.minorticks_off()
    axes.legend()
    with atomic_write(path) as file:
        figure.savefig(file, format="png")

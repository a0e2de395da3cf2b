"""Training curves as SVG."""

import base64
import io
from collections.abc import Container
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
# title: the key drawn as a solid line, and any drawn dashed beside it
CURVES = {
    "Loss (dashed: validation)": ("loss", "val_loss"),
    "Linear probe (dashed: k-NN)": ("probe_balanced_accuracy", "probe_knn_balanced_accuracy"),
    "Recorder probe": ("probe_recorder_accuracy",),
    "Contrastive top-1": ("contrastive_top1",),
    "Embedding std (ssl_emb_std)": ("ssl_emb_std",),
    "Effective rank (ssl_effective_rank)": ("ssl_effective_rank",),
    "Gradient norm (grad_norm)": ("grad_norm",),
    "Learning rate": ("lr",),
    "Samples a second": ("samples_per_s",),
    "Share of time waiting for data": ("data_wait_share",),
}
_MAX_POINTS = 400


def curves(runs: list[list[dict[str, Any]]], only: Container[str] | None = None) -> dict[str, str]:
    """A data URL for each curve that some run has logged, or for `only` those metrics."""
    return {
        title: _chart(runs, keys)
        for title, keys in CURVES.items()
        if only is None or keys[0] in only
        if any(keys[0] in row for metrics in runs for row in metrics)
    }


def _chart(runs: list[list[dict[str, Any]]], keys: tuple[str, ...]) -> str:
    with rc_context({"svg.fonttype": "none", "font.size": 9, "svg.hashsalt": "batfm"}):
        figure = Figure(figsize=(4.2, 2.4))
        axes = figure.add_axes((0.14, 0.18, 0.82, 0.78))
        for number, metrics in enumerate(runs):
            for key, style in zip(keys, ("-", "--"), strict=False):
                rows = [row for row in metrics if key in row]
                rows = rows[:: -(len(rows) // _MAX_POINTS + 1)]  # from the end, to keep the last
                axes.plot(
                    [row["step"] for row in rows],
                    [row[key] for row in rows],
                    style,
                    color=COLOURS[number % len(COLOURS)],
                    marker="o" if len(rows) < 12 else None,
                    markersize=3,
                    linewidth=1.4,
                )
        axes.set_xlabel("step")
        axes.set_xlim(left=0)
        axes.set_ylim(0, max(axes.get_ylim()[1] * 1.05, 0.1 * (keys[0] == "data_wait_share")))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

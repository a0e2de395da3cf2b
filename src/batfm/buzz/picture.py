"""A picture of one buzz, with the calls around it."""

import threading
from pathlib import Path

from batfm.buzz.scan import Scored
from batfm.buzz.trains import ROW_KHZ
from batfm.spectrogram.grid import BATS
from batfm.spectrogram.source import Segment
from batfm.storage.atomic import atomic_write

_drawing = threading.Lock()  # matplotlib is not safe across threads


def draw_buzz(path: Path, scored: Scored, segment: Segment) -> None:
    from matplotlib.figure import Figure

    buzz = scored.candidate
    first = max(round((buzz.start_s - 0.3) / BATS.hop_s) - segment.offset, 0)
    shown = segment.pixels[:, first : round((buzz.end_s + 0.2) / BATS.hop_s) - segment.offset]
    left, right = ((segment.offset + first + n) * BATS.hop_s for n in (0, shown.shape[1]))
    with _drawing, atomic_write(path, durable=False) as file:
        figure = Figure(figsize=(11, 3.4))
        axes = figure.add_axes((0.06, 0.14, 0.92, 0.76), xlabel="seconds", ylabel="kHz")
        extent = left, right, ROW_KHZ[-1], ROW_KHZ[0]
        axes.imshow(shown, "magma", vmax=180, aspect="auto", extent=extent)
        axes.hlines(ROW_KHZ[-3], buzz.start_s, buzz.end_s, "white", linewidth=3)
        axes.set_title(f"{buzz.pulses} pulses, probability {scored.probability:.2f}")
        figure.savefig(file, format="png")

"""Spectrograms as other tools draw them."""

import numpy as np
from helpers import hiss, with_tones
from matplotlib.figure import Figure
from scipy.signal import spectrogram

RATE, PIXEL_S, HIGH_HZ = 256_000, 0.0005, 128_000


def calls(seed=0, level=0.1):
    samples = with_tones(hiss(0.4, seed=seed), [0.1, 0.3], 40_000, level=level)
    return with_tones(samples, [0.2], 70_000, level=level)


def decibels(samples, hop=128):
    """256 rows from 0 to `HIGH_HZ`, the highest on top, with a column on each sample `hop`."""
    power = spectrogram(np.pad(samples, 256), RATE, "hann", 512, 512 - hop)[2][:, :-1]
    db = 10 * np.log10((power[1:] + power[:-1])[::-1] + 1e-20)
    return np.maximum(db, db.max() - 80).astype(np.float32)


def grey(values):
    return np.rint((values - values.min()) / np.ptp(values) * 255).astype(np.uint8)


def draw(path, db, colours="gray", axes=True, bar=False, paper="white", top=1.0, **saving):
    """With matplotlib's margins. A `top` over 1 leaves that much of the plot blank."""
    figure = Figure((10, 3.3), facecolor=paper)
    plot = figure.subplots()
    shown = plot.imshow(db, colours, aspect="auto", extent=(0, 0.4, 0, 128))
    plot.set_ylim(0, 128 * top)
    if axes:
        plot.set(title="A bat", xlabel="Time (s)", ylabel="Frequency (kHz)")
    else:
        plot.set_axis_off()
    if bar:
        figure.colorbar(shown, label="dB")
    figure.savefig(path, **saving)
    return path

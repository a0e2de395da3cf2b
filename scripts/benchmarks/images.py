"""The same recordings drawn as labs draw them: how each form probes."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from matplotlib import image
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from PIL import ExifTags, Image
from scipy.signal import spectrogram

import batfm
from batfm.audio.recording import open_recording
from batfm.manifests.manifest import Manifest
from batfm.spectrogram.images.colours import colours_of

PIXEL_S, ROW_HZ, ROWS, LONGEST_S = 0.0005, 500, 241, 3
SCALE = {"high_hz": (ROWS - 0.5) * ROW_HZ}
AUDIO = "audio.wav"
_RANGE_DB = 80
Draw = Callable[[np.ndarray, Path], None]  # of decibels, with the highest frequency on top


def _plain(colours: str | ListedColormap, **saving: object) -> Draw:
    return lambda db, path: image.imsave(path, db, cmap=colours, **saving)


def _turned(db: np.ndarray, path: Path) -> None:
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    grey = np.rint((db - db.min()) / np.ptp(db) * 255).astype(np.uint8)
    Image.fromarray(grey).rotate(90, expand=True).save(path, exif=exif, quality=90)


def _figure(colours: str, axes: bool = True, bar: bool = False, **saving: object) -> Draw:
    """With matplotlib's margins, and a plot of about as many pixels as the spectrogram has."""

    def draw(db: np.ndarray, path: Path) -> None:
        inches = max(db.shape[1], 400) / (62 if bar else 77.5), ROWS / 77
        plot = (figure := Figure(inches)).subplots()
        extent = 0, db.shape[1] * PIXEL_S, 0, ROWS * ROW_HZ / 1000
        shown = plot.imshow(db, colours, aspect="auto", extent=extent)
        if axes:
            plot.set(title=path.stem, xlabel="Time (s)", ylabel="Frequency (kHz)")
        else:
            plot.set_axis_off()
        if bar:
            figure.colorbar(shown, label="dB")
        figure.savefig(path, dpi=100, **saving)

    return draw


FORMS: dict[str, Draw] = {
    "grey.png": _plain("gray"),
    "dark calls.png": _plain("gray_r"),
    "jet.png": _plain("jet"),
    "viridis.png": _plain("viridis"),
    "magma.png": _plain("magma"),
    "parula.png": _plain(ListedColormap(colours_of("parula") / 255)),
    "jet.jpg": _plain("jet", pil_kwargs={"quality": 90}),
    "turned by EXIF.jpg": _turned,
    "float decibels.npy": lambda db, path: np.save(path, db),
    "white margin.png": _figure("gray", axes=False),
    "transparent margin.png": _figure("viridis", axes=False, transparent=True),
    "axes and title.png": _figure("gray"),
    "axes, dark calls.png": _figure("gray_r"),
    "axes, jet and a colour bar.png": _figure("jet", bar=True, bbox_inches="tight"),
}


def drawn(manifest: Path, form: str, folder: Path) -> Path:
    """A manifest of the start of each recording in one form, with the recording's labels."""
    (folder := folder / form.replace(".", " ")).mkdir(parents=True)
    lines = []
    for number, entry in enumerate(Manifest(manifest)):
        with open_recording(entry) as recording:
            rate = recording.rate_hz
            samples = recording.read(0, round(LONGEST_S * rate))
        size, hop = round(rate / ROW_HZ), round(rate * PIXEL_S)
        power = spectrogram(samples, rate, "hann", size, size - hop)[2][:ROWS]
        db = 10 * np.log10(np.pad(power, ((0, ROWS - len(power)), (0, 0)))[::-1] + 1e-30)
        path = folder / f"{number}{Path(form).suffix}"
        if form == AUDIO:
            soundfile.write(path, samples, round(rate), "FLOAT")
        else:
            FORMS[form](np.maximum(db, db.max() - _RANGE_DB).astype(np.float32), path)
        kept = {key: entry.get(key) for key in ("label", "genus", "group", "site")}
        lines.append({"path": path.name, "duration_s": db.shape[1] * hop / rate} | kept)
    (out := folder / "manifest.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    return out


def images(options: argparse.Namespace, manifest: Path, work: Path) -> None:
    target = "genus" if any(entry.get("genus") for entry in Manifest(manifest)) else "label"
    encoder = batfm.load("imagenet:resnet18")

    def accuracy(listed: Path) -> str:
        out = work / "probes" / f"{listed.parent.name} {listed.stem}"
        scores = batfm.probe(encoder, listed, out, target=target, baselines=False)
        return f"{100 * scores['balanced_accuracy']:.0f}"

    print(f"\n| balanced accuracy by {target}, % | no scale | with its scale |\n|---|---|---|")
    print(f"| audio | | {accuracy(drawn(manifest, AUDIO, work / 'images'))} |")
    for form in FORMS:
        plain = drawn(manifest, form, work / "images")
        scaled = batfm.catalog(plain, plain.with_name("scaled.jsonl"), images=SCALE).out
        print(f"| {form} | {accuracy(plain)} | {accuracy(scaled)} |", flush=True)

"""Example calls as templates, and their normalised cross-correlation with a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.ndimage import maximum_filter1d

from batfm.audio.recording import Recording, open_recording
from batfm.echolocation.measurements import outline
from batfm.echolocation.patches import patches_of
from batfm.errors import BadRecording, BatfmError
from batfm.labels.annotations import read_annotations
from batfm.labels.events import Event
from batfm.labels.selections import named
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.manifest import Entry
from batfm.spectrogram.grid import SIZE, Grid
from batfm.spectrogram.source import Heard, listen
from batfm.spectrogram.transform import spectrogram
from batfm.storage.atomic import PathLike

MAX_TEMPLATES, MAX_COLUMNS = 200, 1000
SLACK_ROWS = 3  # each way, as a bat's pitch varies
_BORDER = 4  # pixels of quiet around a call, which a smear of noise would fail to match
_BLOCK_PRODUCTS = 200_000  # that stay in a core's cache


@dataclass(frozen=True)
class Template:
    name: str
    label: str
    pixels: np.ndarray  # (columns, rows) uint8, low rows first
    row: int  # of the grid, at which it begins

    @cached_property
    def band(self) -> slice:
        return slice(
            max(self.row - SLACK_ROWS, 0), min(self.row + self.pixels.shape[1] + SLACK_ROWS, SIZE)
        )

    @cached_property
    def kernels(self) -> tuple[np.ndarray, np.ndarray]:
        """At each shift within the band: its zero-mean unit copy, and the rows that it covers."""
        (width, height), rows = self.pixels.shape, self.band.stop - self.band.start
        centred = self.pixels - self.pixels.mean()
        copies = np.zeros((rows - height + 1, width, rows), np.float32)
        covered = np.zeros((len(copies), rows), np.float32)
        for shift in range(len(copies)):
            copies[shift, :, shift : shift + height] = centred / np.linalg.norm(centred)
            covered[shift, shift : shift + height] = 1
        return copies.reshape(-1, rows), covered


class Hit(NamedTuple):
    template: str
    label: str
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    score: float

    @property
    def event(self) -> Event:
        return Event(self.start_s, self.end_s, self.label, self.low_hz, self.high_hz, self.score)


def read_templates(
    examples: InputPaths, boxes: PathLike | None, grid: Grid, time_expansion: float | None
) -> list[Template]:
    """Each example's loudest call or, with `boxes`, each of its annotated events."""
    inputs, templates = Inputs(examples), list[Template]()
    annotations = read_annotations(inputs, boxes, False, species=True) if boxes else None
    for entry, stem in named(inputs):
        if annotations and entry.path not in annotations.by_path:
            continue
        try:
            with open_recording(entry, time_expansion or grid.assumed_expansion) as recording:
                heard = Heard.of(Entry(entry.path, entry.fields | {"events": None}), recording)
                if annotations:
                    for event in annotations.events(heard.entry, heard.time_expansion):
                        name = f"{stem}@{event.start_s:.3f}"
                        label = name if event.label == "event" else event.label
                        templates.append(Template(name, label, *_boxed(recording, event, grid)))
                else:
                    label = "+".join(heard.entry.texts("label")) or stem
                    templates.append(Template(stem, label, *_loudest(recording, grid)))
        except BadRecording as error:
            raise BatfmError(f"{entry.path}: no template: {error}") from None
        if len(templates) > MAX_TEMPLATES:
            raise BatfmError(f"{inputs.named[0]}: more than the limit of {MAX_TEMPLATES} templates")
    if not templates:
        raise BatfmError(f"{boxes}: holds no events")
    return templates


def _loudest(recording: Recording, grid: Grid) -> tuple[np.ndarray, int]:
    patches = patches_of(spectrogram(recording, grid), grid, per_segment=1)
    if not patches.has_calls:
        raise BadRecording("it holds no call")
    patch = patches.pixels[0][::-1]
    rows, columns = (_bordered(places) for places in outline(patch.astype(np.float32))[1:])
    return patch[rows, columns].T, rows.start


def _boxed(recording: Recording, event: Event, grid: Grid) -> tuple[np.ndarray, int]:
    width = round((event.end_s - event.start_s) / grid.hop_s) + 1
    if width > MAX_COLUMNS or event.start_s >= recording.duration_s:
        limit_s = MAX_COLUMNS * grid.hop_s
        raise BadRecording(f"the box at {event.start_s:g} s is past its end, or over {limit_s:g} s")
    before = min(int(event.start_s / grid.hop_s), 2 * MAX_COLUMNS)  # for the background
    around = recording.part(
        event.start_s - before * grid.hop_s, event.end_s + MAX_COLUMNS * grid.hop_s
    )
    pixels = next(spectrogram(around, grid))[::-1].T[
        max(before - _BORDER, 0) : before + width + _BORDER
    ]
    if event.high_hz:
        band = (np.array([event.low_hz or 0, event.high_hz]) - grid.low_hz) // grid.row_hz
    else:
        band = np.flatnonzero(pixels.max(0) >= 0.6 * pixels.max())
    rows = _bordered(band.clip(0, SIZE - 1).astype(int))
    if not pixels[:, rows].std():
        raise BadRecording(f"the box at {event.start_s:g} s holds no sound")
    return pixels[:, rows], rows.start


def _bordered(places: np.ndarray) -> slice:
    return slice(max(int(places.min()) - _BORDER, 0), int(places.max()) + 1 + _BORDER)


def correlation(picture: np.ndarray, template: Template) -> np.ndarray:
    """(columns, SIZE) float32 → (shifts, columns − width + 1), from −1 to 1.

    One matrix product gives every column's match with every column of every shifted template,
    and the correlations are sums along its diagonals.
    """
    (copies, covered), width = template.kernels, len(template.pixels)
    band, count = picture[:, template.band], len(picture) - width + 1
    products = np.empty((len(covered), count), np.float32)
    step = max(_BLOCK_PRODUCTS // len(copies), 4 * width)
    for at in range(0, count, step):
        block = copies @ band[at : at + step + width - 1].T  # (shifts × width, columns)
        down, along = block.strides
        shape = len(covered), width, block.shape[1] - width + 1
        diagonals = as_strided(block, shape, (width * down, down + along, along))
        diagonals.sum(1, out=products[:, at : at + step])
    running = np.zeros((2, len(covered), len(picture) + 1))
    np.cumsum([covered @ band.T, covered @ np.square(band).T], 2, np.float64, running[..., 1:])
    sums, squares = running[..., width:] - running[..., :-width]
    return products / np.sqrt(np.maximum(squares - sums**2 / template.pixels.size, 1))


def find_hits(
    entry: Entry,
    templates: Sequence[Template],
    threshold: float,
    grid: Grid,
    time_expansion: float | None,
) -> tuple[Heard, list[Hit]]:
    """A hit is the best match of its template within a template's width."""
    widest, hits = max(len(template.pixels) for template in templates), list[Hit]()
    with listen(entry, grid, 2 * widest, time_expansion) as (heard, stretches):
        for stretch in stretches:
            # A call at the very start or end may lack the template's border.
            picture = np.pad(stretch.picture, ((_BORDER, _BORDER), (0, 0))).astype(np.float32)
            for template in templates:
                for column, shift, score in _peaks(picture, template, threshold):
                    if max(column := column + stretch.offset - _BORDER, 0) in stretch.own:
                        hits.append(_hit(template, column, shift, score, grid, heard.duration_s))
    return heard, sorted(hits, key=lambda hit: hit.start_s)


def _hit(
    template: Template, column: int, shift: int, score: float, grid: Grid, duration_s: float
) -> Hit:
    width, height = template.pixels.shape
    start_s, end_s = max(column, 0) * grid.hop_s, min((column + width - 1) * grid.hop_s, duration_s)
    low_hz = grid.low_hz + (template.band.start + shift) * grid.row_hz
    return Hit(
        template.name,
        template.label,
        start_s,
        end_s,
        low_hz,
        low_hz + (height - 1) * grid.row_hz,
        score,
    )


def _peaks(
    picture: np.ndarray, template: Template, threshold: float
) -> Iterator[tuple[int, int, float]]:
    if len(picture) >= (width := len(template.pixels)):
        scores = correlation(picture, template)
        best = scores.max(0)
        peaks = np.flatnonzero(
            (best >= threshold) & (best == maximum_filter1d(best, 2 * width - 1))
        )
        for column in peaks[
            np.diff(peaks, prepend=-width) >= width
        ].tolist():  # of a tie, the first
            yield column, int(scores[:, column].argmax()), min(float(best[column]), 1.0)

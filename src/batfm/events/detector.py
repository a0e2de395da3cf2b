"""An encoder with a head that says, for each column, whether an event is on and of what class."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate

from batfm.config.sections import Section
from batfm.echolocation.strength import call_strength
from batfm.errors import BatfmError
from batfm.labels.events import Event
from batfm.manifests.manifest import Entry
from batfm.models.encoder import Encoder, ModelConfig
from batfm.models.loading import empty_encoder
from batfm.models.packed import read_packed, write_packed
from batfm.spectrogram.grid import SIZE, Grid
from batfm.spectrogram.header import Header
from batfm.spectrogram.source import Segment, open_source

DETECTOR_NAME = "detector.safetensors"
MARGIN = 2 * SIZE
_AUDIBLE = 0.9  # of a call's strength; noise alone stays under it, and is never shown
_ON = 0.35
_CONTEXT, _LOCAL = 128, 32


class DetectorConfig(Section):
    model: ModelConfig
    grid: Grid
    classes: list[str]
    bridges: list[int]  # for each class, the longest gap within one event, in columns


@dataclass
class _Run:
    first: int
    stop: int
    peak: float
    votes: np.ndarray  # for each class


class Detector(nn.Module):
    """The backbone's coarse map names the class. The image's own columns sharpen the edges."""

    def __init__(self, encoder: Encoder, config: DetectorConfig) -> None:
        super().__init__()
        self.encoder, self.config, self.columns = encoder, config, encoder.front_end.columns
        self.grid = config.grid
        with torch.no_grad():
            image = encoder.eval().front_end(torch.zeros(1, 1, SIZE, SIZE, device=encoder.device))
            channels = encoder.maps(image).flatten(1, 2).shape[1]
        self.context = nn.Sequential(nn.GroupNorm(1, channels), nn.Conv1d(channels, _CONTEXT, 1))
        self.local = nn.Conv1d(image.shape[2], _LOCAL, 5, padding=2)
        self.presence = nn.Sequential(
            nn.Conv1d(_CONTEXT + _LOCAL + 1, 32, 9, padding=4),
            nn.GELU(),
            nn.Conv1d(32, 1, 9, padding=4),
        )
        self.kinds = nn.Conv1d(_CONTEXT, len(config.classes), 1)

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 1, SIZE, columns) → logits: presence (B, columns), class (B, classes, columns)."""
        images = self.encoder.front_end(windows)
        with self.encoder.autocast():
            maps = self.encoder.maps(images)
        context = self._stretched(gelu(self.context(maps.float().flatten(1, 2))))
        local = self._stretched(torch.cat([gelu(self.local(images[:, 0])), images.amax(2)], 1))
        return self.presence(torch.cat([context, local], 1))[:, 0], self.kinds(context)

    def _stretched(self, series: Tensor) -> Tensor:
        return interpolate(series, self.columns, mode="linear")

    def detect(self, entry: Entry, threshold: float) -> tuple[Header, list[Event]]:
        with open_source(entry, self.grid) as source:
            events = self._events(source.segments(MARGIN))
            return source.header, [e for e in events if (e.probability or 0) >= threshold]

    def _events(self, segments: Iterable[Segment]) -> Iterator[Event]:
        """Runs that meet at a segment's border, or nearly meet anywhere, are one event."""
        current = None
        for run in (run for segment in segments for run in self._runs(segment)):
            kind = run.votes.argmax()
            gap = self.config.bridges[kind] if current and current.votes.argmax() == kind else 0
            if current and run.first - current.stop <= gap:
                peak, votes = max(current.peak, run.peak), current.votes + run.votes
                run = _Run(current.first, run.stop, peak, votes)
            elif current:
                yield self._event(current)
            current = run
        if current:
            yield self._event(current)

    def _event(self, run: _Run) -> Event:
        kind, hop_s = int(run.votes.argmax()), self.grid.hop_s
        # Focal loss leaves uncertain sounds near a half. Squared, a half is the best threshold.
        probability = (run.peak * float(run.votes[kind] / run.votes.sum())) ** 2
        start_s, end_s = (max(column - 0.5, 0) * hop_s for column in (run.first, run.stop))
        return Event(start_s, end_s, self.config.classes[kind], probability=probability)

    @torch.inference_mode()
    def _runs(self, segment: Segment) -> Iterator[_Run]:
        width, hop = self.columns, self.columns // 2
        windows, starts, is_audible = tiles(segment, self.grid, width, hop)
        taper = np.hanning(width + 2)[1:-1].astype(np.float32)
        totals = np.zeros(
            (2 + len(self.config.classes), starts[-1] + width - starts[0]), np.float32
        )
        for start in starts - starts[0]:
            totals[0, start : start + width] += taper
        rows, size = np.flatnonzero(is_audible), self.encoder.batch_size
        for chosen in (rows[at : at + size] for at in range(0, len(rows), size)):
            # Few batch sizes occur, since each new one costs its own set of kernels.
            batch = torch.from_numpy(windows[np.resize(chosen, -(-len(chosen) // 16) * 16)])
            presence, kinds = self(batch.to(self.encoder.device)[:, None])
            on = presence.sigmoid()[:, None]
            shares = torch.cat([on, on * kinds.softmax(1)], 1).cpu().numpy() * taper
            for start, share in zip(starts[chosen] - starts[0], shares, strict=False):
                totals[1:, start : start + width] += share
        own = totals[:, segment.own.start - starts[0] : segment.own.stop - starts[0]]
        on, votes, at = own[1] / own[0], own[2:], segment.own.start
        edges = np.flatnonzero(np.diff(on > _ON, prepend=False, append=False)).reshape(-1, 2)
        for first, stop in edges.tolist():
            yield _Run(
                at + first, at + stop, float(on[first:stop].max()), votes[:, first:stop].sum(1)
            )

    def write(self, path: Path) -> None:
        write_packed(path, self.config, self.state_dict())

    @classmethod
    def read(cls, folder: Path) -> "Detector":
        if not (path := folder / DETECTOR_NAME).is_file():
            raise BatfmError(f"{folder}: no detector here; `batfm finetune` makes one")
        with read_packed(path, DetectorConfig) as (config, tensors):
            detector = cls(empty_encoder(config.model, config.grid), config)
            detector.load_state_dict(tensors)
        return detector.eval()


def tiles(
    segment: Segment, grid: Grid, width: int, hop: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (SIZE, width) windows that touch a segment's own columns, their starts, and which sound.

    Starts are multiples of `hop` in the whole recording, so they do not depend on the segments.
    """
    starts = np.arange((segment.own.start - width) // hop * hop + hop, segment.own.stop, hop)
    pixels = np.pad(segment.pixels, ((0, 0), (width, width)))
    places = slice(starts[0] - segment.offset + width, starts[-1] - segment.offset + width + 1, hop)
    strongest = sliding_window_view(call_strength(pixels, grid), width)[places].max(1)
    windows = sliding_window_view(pixels, width, 1)[:, places].transpose(1, 0, 2)
    return windows, starts, strongest >= _AUDIBLE

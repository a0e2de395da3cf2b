"""A recording, opened read-only and decoded a stretch at a time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
import soundfile

from batfm.audio.metadata import Tags, describe, read_tags
from batfm.audio.rate import true_rate_hz
from batfm.audio.riff import Layout, read_layout
from batfm.errors import BadRecording
from batfm.manifests.inputs import open_input
from batfm.manifests.manifest import Entry

# (format tag, bytes a sample): dtype, full scale
_PLAIN = {
    (1, 2): ("<i2", 2**15),
    (1, 3): ("<i4", 2**31),
    (1, 4): ("<i4", 2**31),
    (3, 4): ("<f4", 1),
    (3, 8): ("<f8", 1),
}


class _PlainWav:
    def __init__(self, file: BinaryIO, layout: Layout) -> None:
        self._file, self._layout = file, layout
        self.header_hz, self.frames = layout.rate_hz, layout.frames

    def read(self, start: int, stop: int) -> np.ndarray:
        layout = self._layout
        dtype, full_scale = _PLAIN[layout.format_tag, layout.sample_bytes]
        frame_bytes = layout.channels * layout.sample_bytes
        is_24_bit = layout.sample_bytes == 3
        # A 24-bit sample is the top of the 32-bit word that starts one byte before it.
        self._file.seek(layout.data_offset + start * frame_bytes - is_24_bit)
        raw = self._file.read((stop - start) * frame_bytes + is_24_bit)
        if len(raw) < (stop - start) * frame_bytes:
            raise BadRecording("the file shrank while it was being read")
        shape, strides = (stop - start, layout.channels), (frame_bytes, layout.sample_bytes)
        samples: np.ndarray = np.ndarray(shape, dtype, raw, strides=strides)
        if is_24_bit:
            samples = samples & ~0xFF
        return np.multiply(samples, 1 / full_scale, dtype=np.float32)


class _Sndfile:
    """FLAC and the rarer encodings. A file cut short gives the audio that it still holds."""

    def __init__(self, file: BinaryIO, stack: ExitStack) -> None:
        self._file = file
        with self._open() as sound:
            self.header_hz, self.frames = sound.samplerate, sound.frames
            self.comment = sound.comment
        if self.frames and not self._reaches(self.frames - 1):
            low, high = 0, min(self.frames, 1 << 36)  # a FLAC header counts frames in 36 bits
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if self._reaches(middle) else (low, middle)
            self.frames = low
        self._sound = stack.enter_context(self._open())

    def read(self, start: int, stop: int) -> np.ndarray:
        self._sound.seek(start)
        return self._sound.read(stop - start, dtype="float32", always_2d=True)

    def _open(self) -> soundfile.SoundFile:
        self._file.seek(0)
        return soundfile.SoundFile(self._file, "r")

    def _reaches(self, frame: int) -> bool:
        try:
            with self._open() as sound:  # a failed seek spoils the handle
                return sound.seek(frame) == frame
        except soundfile.LibsndfileError:
            return False


@dataclass(frozen=True)
class Recording:
    rate_hz: float  # the true rate
    header_hz: int
    frames: int
    size_bytes: int
    tags: Tags
    _decoder: _PlainWav | _Sndfile
    _first: int = 0  # the file's frame at which this begins

    @property
    def duration_s(self) -> float:
        return self.frames / self.rate_hz

    def part(self, start_s: float, end_s: float) -> "Recording":
        """A stretch as a recording of its own, of at least one frame."""
        start = min(round(start_s * self.rate_hz), self.frames - 1)
        stop = min(max(round(end_s * self.rate_hz), start + 1), self.frames)
        return replace(self, frames=stop - start, _first=self._first + start)

    def described(self, entry: Entry) -> Entry:
        """The entry, with what the file's tags and name add to its line."""
        return entry.over(describe(self.tags, os.path.basename(entry.path)))

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Float32 samples of the liveliest channel."""
        stop = self.frames if stop is None else min(stop, self.frames)
        samples = self._decoder.read(self._first + start, self._first + stop)  # (frames, channels)
        if not np.isfinite(samples.sum()):
            samples = np.nan_to_num(samples, posinf=0, neginf=0)
        if samples.shape[1] == 1:
            return samples[:, 0]
        # Differences ignore the offset and hum that a dead channel may carry.
        liveliness = [np.abs(np.diff(channel)).sum() for channel in samples.T]
        return np.ascontiguousarray(samples[:, np.argmax(liveliness)])


@contextmanager
def open_recording(
    entry: Entry, time_expansion: float | None = None, header_only: bool = False
) -> Iterator[Recording]:
    """Any failure to read, inside the block too, is a `BadRecording`."""
    with open_input(entry.path, whole=not header_only) as file, ExitStack() as stack:
        size_bytes = file.seek(0, 2)
        try:
            layout = read_layout(file)
            decoder: _PlainWav | _Sndfile
            if layout and (layout.format_tag, layout.sample_bytes) in _PLAIN:
                decoder = _PlainWav(file, layout)
                chunks = layout.chunks
            else:
                decoder = _Sndfile(file, stack)
                chunks = layout.chunks if layout else {b"LIST": decoder.comment.encode()}
            if not decoder.frames:
                raise BadRecording("the file has a header but no audio")
            tags, name = read_tags(chunks), os.path.basename(entry.path)
            stated_hz = entry.get("sample_rate_hz")
            rate_hz = true_rate_hz(decoder.header_hz, tags, name, stated_hz, time_expansion)
            yield Recording(rate_hz, decoder.header_hz, decoder.frames, size_bytes, tags, decoder)
        except soundfile.LibsndfileError as error:
            raise BadRecording(f"not readable as WAV or FLAC: {error.error_string}") from None

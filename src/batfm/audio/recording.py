"""A recording, opened read-only and decoded a stretch at a time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
import soundfile

from batfm.audio.metadata import Tags, read_tags
from batfm.audio.rate import true_rate_hz
from batfm.audio.riff import Layout, read_layout
from batfm.errors import BadRecording
from batfm.manifests.inputs import open_input
from batfm.manifests.manifest import Entry

MAX_CHANNELS = 64
_SAMPLES_AT_ONCE = 1 << 24  # ten seconds of stereo at any usual rate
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
        self.header_hz, self.frames, self.channels = layout.rate_hz, layout.frames, layout.channels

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
            self.channels, self.comment = sound.channels, sound.comment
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

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Float32 samples of the liveliest channel."""
        stop = self.frames if stop is None else min(stop, self.frames)
        if self._decoder.channels == 1:
            return self._block(start, stop)[:, 0]
        step = _SAMPLES_AT_ONCE // self._decoder.channels
        if stop - start <= step:
            samples = self._block(start, stop)
            return np.ascontiguousarray(samples[:, _liveliness(samples).argmax()])
        # All the channels of a microphone array would not fit in memory, so it is read twice.
        spans = [(at, min(at + step, stop)) for at in range(start, stop, step)]
        channel = np.sum([_liveliness(self._block(*span)) for span in spans], axis=0).argmax()
        return np.concatenate([self._block(*span)[:, channel].copy() for span in spans])

    def _block(self, start: int, stop: int) -> np.ndarray:
        """(frames, channels)."""
        samples = self._decoder.read(self._first + start, self._first + stop)
        return samples if np.isfinite(samples.sum()) else np.nan_to_num(samples, posinf=0, neginf=0)


def _liveliness(samples: np.ndarray) -> np.ndarray:
    """Of each channel. Differences ignore the offset and hum that a dead one may carry."""
    return np.array([np.abs(np.diff(channel)).sum() for channel in samples.T])


@contextmanager
def open_recording(entry: Entry, whole: bool = True) -> Iterator[Recording]:
    """Any failure to read, inside the block too, is a `BadRecording`.

    Unless the `whole` is wanted, an object on S3 is fetched a range at a time.
    """
    with open_input(entry.path, whole) as file, ExitStack() as stack:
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
            if decoder.channels > MAX_CHANNELS:
                raise BadRecording(
                    f"its {decoder.channels} channels are past the limit of {MAX_CHANNELS}"
                )
            if not decoder.frames:
                raise BadRecording("the file has a header but no audio")
            tags, name = read_tags(chunks), os.path.basename(entry.path)
            stated_hz = entry.get("sample_rate_hz")
            rate_hz = true_rate_hz(decoder.header_hz, tags, name, stated_hz, entry.time_expansion)
            yield Recording(rate_hz, decoder.header_hz, decoder.frames, size_bytes, tags, decoder)
        except soundfile.LibsndfileError as error:
            raise BadRecording(f"not readable as WAV or FLAC: {error.error_string}") from None

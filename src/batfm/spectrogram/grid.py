"""What a pixel means. Shards, checkpoints and precomputed spectrograms all carry it."""

from typing import Any, Literal, TypeAlias

from batfm.formats.config import Section, validate

SIZE = 224  # rows of a spectrogram, and the side of a patch


class Grid(Section):
    """The same time, frequency and loudness for every recorder. The top row is the highest."""

    kind: Literal["audio"] = "audio"
    hop_s: float = 0.0005
    row_hz: float = 500.0
    low_hz: float = 8000.0
    """The centre of the bottom row."""
    range_db: float = 60.0
    """Pixel 255 is this far above the background of its row."""

    def __str__(self) -> str:
        return (
            f"{self.hop_s * 1000:g} ms and {self.row_hz:g} Hz a pixel from {self.low_hz:g} Hz, "
            f"{self.range_db:g} dB"
        )


class ImageScale(Section):
    """Images from another tool, whose times and frequencies are unknown."""

    kind: Literal["image"] = "image"
    low: float | None = None
    high: float | None = None
    """16-bit and float values from `low` to `high` map to 0–255. None for an 8-bit corpus."""
    dark_calls: bool = False
    """Calls are darker than the background, as in print."""

    def __str__(self) -> str:
        levels = "8 bits" if self.low is None else f"values from {self.low:g} to {self.high:g}"
        return f"images from another tool, {levels}{', dark calls' * self.dark_calls}"


AnyGrid: TypeAlias = Grid | ImageScale


def parse_grid(stored: dict[str, Any]) -> AnyGrid:
    return validate(ImageScale, stored) if stored.get("kind") == "image" else validate(Grid, stored)

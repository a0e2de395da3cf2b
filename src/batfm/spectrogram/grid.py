"""What a pixel means. Shards, checkpoints and precomputed spectrograms all carry it."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from batfm.config.files import parse_override
from batfm.config.sections import Section, build, validate
from batfm.errors import BatfmError

SIZE = 224  # rows of a spectrogram, and the side of a patch


class Grid(Section):
    """The same time, frequency and loudness for every recorder. The top row is the highest."""

    kind: Literal["audio"] = "audio"
    hop_s: Annotated[float, Field(ge=0.0001, le=0.1)] = 0.0005
    """From one column to the next."""
    row_hz: Annotated[float, Field(ge=2, le=2000)] = 500.0
    """From one row to the next."""
    low_hz: Annotated[float, Field(ge=0)] = 8000.0
    """The centre of the bottom row."""
    range_db: Annotated[float, Field(ge=20, le=120)] = 60.0
    """Pixel 255 is this far above the background of its row."""

    @property
    def is_audible(self) -> bool:
        """Whether an ordinary recorder fills it."""
        return self.low_hz + SIZE * self.row_hz <= 24_000

    @property
    def first_bin(self) -> int:
        """Rows from 0 Hz to the bottom one."""
        return round(self.low_hz / self.row_hz)

    def hz_of(self, row: Any) -> Any:
        """The centre of a row, or of each in an array, counted from the top."""
        return self.low_hz + (SIZE - 1 - row) * self.row_hz

    def __str__(self) -> str:
        return (
            f"{self.hop_s * 1000:g} ms and {self.row_hz:g} Hz a pixel from {self.low_hz:g} Hz, "
            f"{self.range_db:g} dB"
        )


class Look(Section):
    """How another tool drew its spectrograms. Whatever is `auto` is inferred for each image."""

    plot: Annotated[str, Field(pattern=r"^(auto|whole|\d+:\d+:\d+:\d+)$")] = "auto"
    """`whole`, or the plot's edges in pixels as LEFT:TOP:RIGHT:BOTTOM."""
    colours: str = "auto"
    """The name of a colour map, or `grey` to go by brightness."""
    calls: Literal["auto", "light", "dark"] = "auto"
    """`light` calls lie at the high end of the colour map, and `dark` ones at the low end."""
    values: Literal["auto", "db", "amplitude", "power"] = "auto"
    """What 16-bit and float values are. `db` stands for any logarithmic scale."""
    top: Literal["high", "low"] = "high"
    """Which frequencies the first row holds."""


class ImageScale(Section):
    """Images from another tool, whose times and frequencies are unknown."""

    kind: Literal["image"] = "image"
    low: float | None = None
    high: float | None = None
    """16-bit and float values from `low` to `high` map to 0–255. None for an 8-bit corpus."""
    dark_calls: bool = False
    """The patches have dark calls. Only stored shards and models say so: new ones are inverted."""
    look: Look = Look(plot="whole", colours="grey", calls="light", values="db")
    """By default nothing is undone, which is how shards and models that state no look were made."""

    def __str__(self) -> str:
        levels = "8 bits" if self.low is None else f"values from {self.low:g} to {self.high:g}"
        return f"images from another tool, {levels}{', dark calls' if self.dark_calls else ''}"


AnyGrid: TypeAlias = Grid | ImageScale
BATS = Grid()
GRIDS = {"bats": BATS, "audible": Grid(hop_s=0.005, row_hz=50, low_hz=100)}


def chosen_grid(choice: Grid | str) -> Grid:
    """From a preset's name, or changes to the default one, as in `hop_s=0.001,range_db=40`."""
    if isinstance(choice, Grid):
        return choice
    if "=" not in choice:
        if choice.casefold() not in GRIDS:
            raise BatfmError(
                f"--grid {choice}: write {' or '.join(GRIDS)}, or changes as key=value"
            )
        return GRIDS[choice.casefold()]
    return build(Grid, dict(parse_override(part).popitem() for part in choice.split(",")))


def parse_grid(stored: dict[str, Any]) -> AnyGrid:
    return validate(ImageScale, stored) if stored.get("kind") == "image" else validate(Grid, stored)


def same_pixels(first: AnyGrid, second: AnyGrid) -> bool:
    """Whether patches on one can stand beside those on the other. A look is undone by then."""
    return first.model_dump(exclude={"look"}) == second.model_dump(exclude={"look"})

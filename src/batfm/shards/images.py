"""What `shard` makes of another tool's images: in words, on a sheet, and whether it sees calls."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from batfm.echolocation.patches import patches_of
from batfm.errors import BatfmError
from batfm.manifests.inputs import Inputs, is_image, reading_threads
from batfm.manifests.manifest import Entry
from batfm.parallel import map_recordings
from batfm.progress import say
from batfm.spectrogram.grid import SIZE, AnyGrid, Grid
from batfm.spectrogram.images.drawing import ImageFile, open_image_file
from batfm.spectrogram.images.polarity import has_light_calls
from batfm.spectrogram.sheet import write_sheet
from batfm.storage.outputs import Outputs
from batfm.taxa.codes import is_noise

SHEET_NAME = "sheet.png"
_FIRST_LOOK, _SECOND_LOOK = 24, 400  # images
_FEWEST_WITH_CALLS = 0.05
_ON_SHEET, _THUMBNAIL_WIDTH = 12, 400


class _Seen(NamedTuple):
    facts: dict[str, str]  # what was inferred, by topic
    is_narrow: bool
    has_calls: bool | None  # None where none are expected
    thumbnail: np.ndarray
    patch: np.ndarray


@dataclass(frozen=True)
class ImageSample:
    """A random few of the other tools' images among the inputs. There may be none."""

    seen: list[_Seen]
    grid: AnyGrid
    has_images: bool  # counting batfm's own

    @classmethod
    def of(cls, inputs: Inputs, grid: AnyGrid, workers: int | None) -> "ImageSample":
        count = min(len(inputs), _SECOND_LOOK)
        positions = np.random.default_rng(0).choice(len(inputs), count, replace=False).tolist()
        images = [entry for entry in inputs.take(positions) if is_image(entry.path)]

        def seen(entries: list[Entry]) -> list[_Seen]:
            threads = reading_threads(inputs, workers)
            results = map_recordings(lambda entry: _see(entry, grid), entries, threads)
            return [result for _, result in results if isinstance(result, _Seen)]

        sample = cls(seen(images[:_FIRST_LOOK]), grid, bool(images))
        if sample.share_with_calls < 4 * _FEWEST_WITH_CALLS:
            sample.seen.extend(seen(images[_FIRST_LOOK:]))
        return sample

    @property
    def share_with_calls(self) -> float:
        found = [image.has_calls for image in self.seen if image.has_calls is not None]
        return sum(found) / len(found) if found else 1.0

    @property
    def is_narrow(self) -> bool:
        return 2 * sum(image.is_narrow for image in self.seen) > len(self.seen)

    def report(self, folder: Path) -> None:
        """Say what was inferred, write the sheet, and stop if hardly any image shows a call."""
        say(f"In a sample of {len(self.seen)} images (--images overrides each line):")
        for topic in dict.fromkeys(topic for image in self.seen for topic in image.facts):
            counts = Counter(image.facts[topic] for image in self.seen if topic in image.facts)
            said = (
                fact if n == len(self.seen) else f"{fact} ({n})"
                for fact, n in counts.most_common(3)
            )
            say(f"  {topic}: {'; '.join(said)}{'; and others' if len(counts) > 3 else ''}")
        sheet = self._write_sheet(folder / SHEET_NAME)
        if (share := self.share_with_calls) < _FEWEST_WITH_CALLS:
            raise BatfmError(
                f"found calls in {share:.0%} of {len(self.seen)} images, so they are probably "
                f"misread. Look at {sheet}, and correct it with --images; if they truly hold so "
                "few calls, add --images expect_calls=false"
            )
        say(f"Calls show in {share:.0%} of them. {sheet} has what the backbone will get.")

    def _write_sheet(self, path: Path) -> Path:
        from batfm.models.front_end import WINDOW, CallFrontEnd, shown  # torch is slow to import

        seen = self.seen[:_ON_SHEET]
        front_end = CallFrontEnd(WINDOW, (SIZE, WINDOW), self.grid)
        inputs = shown(front_end, np.stack([image.patch for image in seen]))
        examples = [[x.thumbnail, x.patch, given] for x, given in zip(seen, inputs, strict=True)]
        with Outputs.of_file("shard", path).writing() as outputs:
            write_sheet(outputs.stage(path), ("file, and its plot", "patch", "input"), examples)
        return outputs.diverted.get(path, path)


def _see(entry: Entry, grid: AnyGrid) -> _Seen | None:
    with open_image_file(entry, grid) as image:
        if image.stored.grid:
            return None
        patches = patches_of(image.spectrogram(grid), grid, per_segment=1)
        # With no scale, noise can pass for a faint call. A call that fills a narrow image leaves
        # no quiet column to stand out from.
        is_strong = patches.has_calls and isinstance(grid, Grid)
        is_possible = patches.has_calls or image.is_narrow
        has_calls = is_strong or (is_possible and has_light_calls(image.reading.levels))
        is_expected = image.form.expect_calls and not is_noise(entry.get("label"))
        found = has_calls if is_expected else None
        return _Seen(
            _facts(image, grid), image.is_narrow, found, _thumbnail(image), patches.pixels[0]
        )


def _facts(image: ImageFile, grid: AnyGrid) -> dict[str, str]:
    reading, box = image.reading, image.reading.box
    height = image.stored.shape[0]
    facts = {"plot": "the whole image"}
    if box:
        facts["plot"] = f"rows {box.top} to {box.bottom} of {height}, within margins"
    if image.stored.is_turned:
        facts["rotation"] = "turned upright, as its EXIF data says"
    if image.stored.is_deep:
        facts["values"] = reading.values
    else:
        facts["colours"] = reading.colours or "no known colour map, so read by brightness"
    facts["calls"] = "dark, so inverted" if reading.is_inverted else "light"
    facts["top"] = f"{image.form.top} frequencies"
    facts["scale"] = "unknown, so a model of them takes no audio"
    if isinstance(grid, Grid):
        scale, whose = image.scale, "as batbot draws" if image.batbot else "as declared"
        facts["scale"] = (
            f"{scale.pixel_s * 1000:.2g} ms a pixel, {scale.low_hz / 1000:.3g} to "
            f"{scale.high_hz / 1000:.3g} kHz, {whose}"
        )
    return facts


def _thumbnail(image: ImageFile) -> np.ndarray:
    """The start of the file as it is stored, with its plot outlined."""
    pixels = image.reading.levels if image.stored.is_deep else image.stored.pixels
    pixels = pixels[:, : 3 * len(pixels)]
    if pixels.dtype != np.uint8:
        pixels = (255 * (pixels - pixels.min()) / max(np.ptp(pixels), 1e-30)).astype(np.uint8)
    picture = Image.fromarray(pixels).convert("RGBA")
    picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    if box := image.reading.box:
        ImageDraw.Draw(picture).rectangle(box[:4], outline="red", width=len(pixels) // 100 + 1)
    width = min(max(picture.width * SIZE // picture.height, 1), _THUMBNAIL_WIDTH)
    return np.asarray(picture.convert("RGB").resize((width, SIZE), Image.Resampling.BILINEAR))

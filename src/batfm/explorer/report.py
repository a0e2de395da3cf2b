"""The findings as one page, which holds its own scripts, data and pictures."""

import io
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from plotly.offline import get_plotlyjs
from zlib_ng import zlib_ng

from batfm.explorer.audio_steps import THUMBNAIL
from batfm.explorer.bias import FOLLOWS, SIGNIFICANT, SITE
from batfm.explorer.findings import Findings
from batfm.reports.pages import html_templates
from batfm.storage.atomic import atomic_write

_SHEET = 8  # thumbnails along each side of one JPEG, which is decoded only when it is pointed at
_MOST_VALUES = 24  # of a key; the rarer ones share a colour
_MOST_KEYS, _MOST_ROWS = 60, 60


def write_report(found: Findings, path: Path, files: list[str], skipped: int) -> None:
    chunks, keys = found.chunks, found.recordings
    own = chunks.drop(columns=["recording", "start_s", "end_s", "x", "y"], errors="ignore")
    colours = {
        name: _colours(own[name], True) for name in sorted(own, key=lambda n: n != "cluster")
    }
    colours |= {
        name: _colours(keys[name], False)
        for name in list(keys)[:_MOST_KEYS]
        if name not in (*own, "path")
    }
    data = {
        "paths": keys.path.tolist(),
        "recording": _packed(keys.index.get_indexer(chunks.recording)),
        **{
            name: _packed(chunks[name])
            for name in ("start_s", "x", "y", "entropy", "egci")
            if name in chunks
        },
        "colours": [{"name": name} | colour for name, colour in colours.items() if colour],
        "thumbnail": found.embeddings and [*THUMBNAIL, _SHEET],
    }
    pages = html_templates("batfm.explorer")
    pages.filters["percent"] = lambda share: "" if share is None else f"{share:.0%}"
    page = pages.get_template("report.html").stream(
        found=found,
        data=data,
        hours=(chunks.end_s - chunks.start_s).sum() / 3600,
        sheets=_sheets(found.embeddings.thumbnails) if found.embeddings else (),
        sites=_sites(found),
        templates=_templates(found),
        outside=_outside(found),
        limits={"v": FOLLOWS, "p": SIGNIFICANT, "rows": _MOST_ROWS},
        files=files,
        skipped=skipped,
        plotly=get_plotlyjs(),
    )
    with atomic_write(path) as file:
        page.dump(file, "utf-8", "backslashreplace")


def _packed(values: Any, dtype: str = "<f4") -> str:
    return b64encode(np.asarray(values, dtype).tobytes()).decode()


def _colours(column: pd.Series, by_chunk: bool) -> dict[str, Any] | None:
    counts = column.value_counts()
    if column.nunique(dropna=False) < 2:
        return None
    if (
        pd.api.types.is_numeric_dtype(column)
        and len(counts) > _MOST_VALUES
        and column.name != "cluster"
    ):
        return {"by_chunk": by_chunk, "numbers": _packed(column.astype(float))}
    shown = pd.Index(
        sorted(
            counts.index[:_MOST_VALUES].drop(-1, errors="ignore")
            if column.name == "cluster"
            else counts.index[:_MOST_VALUES]
        )
    )
    codes = shown.get_indexer(column)
    rest = "other or none" if len(counts) > _MOST_VALUES else "none"
    return {
        "by_chunk": by_chunk,
        "values": [*map(str, shown), rest],
        "codes": _packed(codes % (len(shown) + 1), "u1"),
    }


def _sheets(thumbnails: list[bytes]) -> Iterator[str]:
    for at in range(0, len(thumbnails), _SHEET**2):
        pixels = b"".join(map(zlib_ng.decompress, thumbnails[at : at + _SHEET**2]))
        sheet = np.frombuffer(
            pixels.ljust(_SHEET**2 * THUMBNAIL[0] * THUMBNAIL[1], b"\0"), np.uint8
        )
        sheet = sheet.reshape(_SHEET, _SHEET, *THUMBNAIL).swapaxes(1, 2)
        yield _jpeg(
            sheet.reshape(_SHEET * THUMBNAIL[0], -1), 75 if len(thumbnails) < 10_000 else 35
        )


def _jpeg(pixels: np.ndarray, quality: int) -> str:
    Image.fromarray(np.ascontiguousarray(pixels)).save(
        file := io.BytesIO(), "JPEG", quality=quality, optimize=True
    )
    return b64encode(file.getvalue()).decode()


def _sites(found: Findings) -> list[dict[str, Any]]:
    if "egci" not in found.chunks:
        return []
    sites = found.recordings.get(SITE, pd.Series(None, found.recordings.index, "string"))
    rates = pd.Series([round(header.rate_hz / 1000) for header in found.archive.headers])
    chunks = found.chunks.dropna(subset="egci")
    table = chunks.assign(
        site=chunks.recording.map(sites).astype("string").fillna("no site"),
        khz=chunks.recording.map(rates),
    )
    summary = table.groupby("site").agg(
        chunks=("egci", "size"),
        entropy=("entropy", "median"),
        egci=("egci", "median"),
        rates=("khz", "unique"),
    )
    return summary.reset_index().to_dict("records")


def _templates(found: Findings) -> list[dict[str, Any]]:
    rows = []
    for template in found.templates:
        assert found.hits is not None
        hits = found.hits[found.hits.template == template.name]
        counts = {"hits": len(hits), "recordings": hits.recording.nunique()}
        rows.append(vars(template) | counts | {"picture": _jpeg(template.pixels, 90)})
    return rows


def _outside(found: Findings) -> list[dict[str, Any]]:
    return [
        {"source": source, "events": len(events), "recordings": events.recording.nunique()}
        | {"chunks": found.chunks[source].count(), "labels": events.label.value_counts().index[:8]}
        for source, events in (() if found.outside is None else found.outside.groupby("source"))
    ]

"""`catalog`: a folder → a manifest."""

import os
import re
from pathlib import Path
from typing import Any

from batfm.audio.metadata import describe
from batfm.audio.recording import open_recording
from batfm.echolocation.patches import cut_patches
from batfm.echolocation.strength import sound_class
from batfm.labels.annotations import annotated_species, is_annotations
from batfm.labels.readers.label_table import labels_for
from batfm.manifests.inputs import InputPaths, Inputs, is_image, open_input
from batfm.manifests.ledger import ledger_beside, open_ledger
from batfm.manifests.manifest import MANIFEST_SUFFIXES, Entry, write_manifest
from batfm.manifests.outcome import Outcome
from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.spectrogram.grid import Grid
from batfm.storage.atomic import PathLike, output_file
from batfm.storage.paths import full_path


def catalog(
    source: InputPaths,
    out: PathLike,
    *,
    labels: PathLike | None = None,
    label_from_folder: bool = False,
    time_expansion: float | None = None,
    listen: bool = False,
    workers: int | None = None,
) -> Outcome:
    """Write a line for each readable recording under `source`.

    A label comes from the first of: a manual ID in the `labels` table, the folder's name, a manual
    ID in the file, an automatic ID in the table, an automatic ID in the file. To `listen` reads
    all the audio, and adds the `sound` that `sample` balances.
    """
    inputs = Inputs(source)
    path = output_file(out, MANIFEST_SUFFIXES, inputs.named)
    tops = {full_path(name).rstrip("/") for name in inputs.named}
    table = _read_table(Path(labels), inputs) if labels else {}

    def read(entry: Entry) -> Entry:
        given = entry.fields.copy()
        folder = os.path.dirname(entry.path)
        if label_from_folder and folder not in tops:
            given |= {"label": os.path.basename(folder), "label_source": "folder"}
        given = _overlay(given, table.get(entry.path, {}))
        found = _read_header(Entry(entry.path, given), time_expansion)
        entry = Entry(entry.path, _overlay(found, given))
        if listen and not is_image(entry.path):
            entry.fields["sound"] = _listen(entry)
        return entry

    with open_ledger(ledger_beside(path)) as ledger, write_manifest(path) as manifest:
        results = track(
            map_recordings(read, inputs, inputs.threads(workers)), "Cataloguing", len(inputs)
        )
        for _, entry in ledger.sift(results, inputs.passed_over):
            manifest.write(entry)
    return Outcome(path, manifest.count, ledger.count)


def _overlay(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """`top` wins, except that an automatic ID never replaces a person's."""
    if (
        top.get("label_source") == "auto"
        and base.get("label")
        and base.get("label_source") != "auto"
    ):
        top = {key: value for key, value in top.items() if not key.startswith("label")}
    return base | top


def _read_header(entry: Entry, time_expansion: float | None) -> dict[str, Any]:
    name = os.path.basename(entry.path)
    if is_image(entry.path):
        with open_input(entry.path, whole=False) as file:
            fields = describe({}, name) | {"size_bytes": file.seek(0, 2)}
        if batbot := re.match(r"(.+)\.\d+of\d+\.", entry.path):
            fields["source_path"] = batbot[1]
    else:
        with open_recording(entry, time_expansion, header_only=True) as recording:
            rate_hz = recording.rate_hz
            fields = describe(recording.tags, name) | {
                "duration_s": round(recording.duration_s, 6),
                "sample_rate_hz": int(rate_hz) if rate_hz == int(rate_hz) else rate_hz,
                "size_bytes": recording.size_bytes,
            }
            if rate_hz != recording.header_hz:
                fields["time_expansion"] = round(rate_hz / recording.header_hz, 3)
    return fields


def _listen(entry: Entry) -> str:
    patches = cut_patches(entry, Grid(), per_segment=1)
    return sound_class(patches.pixels[0], Grid()) if patches.has_calls else "no call"


def _read_table(table: Path, inputs: Inputs) -> dict[str, dict[str, Any]]:
    if is_annotations(table, lambda keys: "begin_time_s" in keys):  # a plain table has more keys
        return annotated_species(inputs, table)
    return labels_for(table, (entry.path for entry in inputs))

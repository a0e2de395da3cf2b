"""The findings as files: Parquet tables, a manifest, Raven selections and GraphML."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from batfm.explorer.findings import Findings
from batfm.explorer.graph import write_graphml
from batfm.labels.selections import named, write_selections
from batfm.manifests.manifest import Entry, write_manifest
from batfm.matching.templates import Hit
from batfm.storage.atomic import atomic_write

EXPLORE_VERSION = 1
MANIFEST_NAME = "clusters.jsonl"
_ROWS_A_GROUP = 4096


def write_outputs(found: Findings, folder: Path) -> list[str]:
    """Returns the names of the files."""
    written, paths = [], found.recordings.path
    for name, table in _tables(found):
        if "recording" in table:
            table = table.assign(recording=paths[table.recording].to_numpy()).rename(
                columns={"recording": "path"}
            )
        _write_parquet(
            folder / f"{name}.parquet",
            table,
            found.embeddings.vectors if name == "chunk-embeddings" and found.embeddings else None,
        )
        written.append(f"{name}.parquet")
    if found.recording_clusters is not None:
        with write_manifest(folder / MANIFEST_NAME) as manifest:
            for number, cluster in found.recording_clusters.fillna(-1).items():
                entry = found.archive.recordings[number].entry
                manifest.write(Entry(entry.path, entry.fields | {"cluster": int(cluster)}))
        written.append(MANIFEST_NAME)
    if found.hits is not None:
        recordings, rows = found.archive.recordings, found.hits.groupby("recording").indices
        hits = [Hit(*row) for row in found.hits[list(Hit._fields)].itertuples(index=False)]
        for number, item in enumerate(named(heard.entry for heard in recordings)):
            events = [hits[row].event for row in rows.get(number, ())]
            write_selections(folder / "hits-labels", item.stem, recordings[number], events, "Score")
    if found.config.graph.enabled and found.graph is not None:
        write_graphml(folder / "graph.graphml", paths, found.graph)
        written.append("graph.graphml")
    return written


def _tables(found: Findings) -> Iterator[tuple[str, pd.DataFrame]]:
    chunks, keys = found.chunks, found.recordings
    yield (
        "chunks",
        chunks.join(keys.drop(columns=[*chunks, "path"], errors="ignore"), on="recording"),
    )
    if found.embeddings:
        yield "chunk-embeddings", chunks[["recording", "start_s", "end_s"]]
    if found.clusters:
        places = keys.path[chunks.recording].to_numpy(), chunks.start_s.to_numpy()
        table = pd.DataFrame(found.clusters)
        for name, values in zip(("typical_paths", "typical_starts_s"), places, strict=True):
            table[name] = [values[rows].tolist() for rows in table.typical]
        yield "clusters", table.drop(columns="typical")
    if found.associations:
        yield "bias", pd.DataFrame(found.associations)
    for name, events in (("hits", found.hits), ("outside", found.outside)):
        if events is not None:
            yield name, events
    if found.links:
        yield "link-scores", pd.DataFrame(found.links["scores"])
        yield "links", pd.DataFrame(found.links["predicted"])


def _write_parquet(path: Path, frame: pd.DataFrame, embeddings: np.ndarray | None) -> None:
    about = {"batfm": json.dumps({"format_version": EXPLORE_VERSION})}
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(about)
    with atomic_write(path) as file:
        if embeddings is None:
            return pq.write_table(table, file)
        column = pa.field("embedding", pa.list_(pa.float32(), embeddings.shape[1]))
        with pq.ParquetWriter(
            file, table.schema.append(column), use_dictionary=False, write_statistics=False
        ) as writer:
            for at in range(0, len(table), _ROWS_A_GROUP):
                values = embeddings[at : at + _ROWS_A_GROUP].astype(np.float32).ravel()
                vectors = pa.FixedSizeListArray.from_arrays(values, embeddings.shape[1])
                writer.write_table(table.slice(at, _ROWS_A_GROUP).append_column(column, vectors))

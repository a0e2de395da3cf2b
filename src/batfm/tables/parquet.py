"""Parquet files, with batfm's facts in their metadata and a checksum on every page."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from batfm.storage.atomic import atomic_write

EMBEDDING = "embedding"


def embedding_column(vectors: np.ndarray) -> pa.Array:
    """(rows, dimensions) → a list of float32 a row."""
    values = vectors.astype(np.float32, copy=False).ravel()
    return pa.FixedSizeListArray.from_arrays(values, vectors.shape[1])


def write_parquet(path: Path, row_groups: Iterable[pa.Table], about: dict[str, Any]) -> None:
    """There must be a first row group, which gives the columns."""
    row_groups = iter(row_groups)
    first = next(row_groups)
    schema = first.schema.with_metadata({"batfm": json.dumps(about)})
    is_plain = EMBEDDING not in schema.names  # a dictionary of floats is slow and saves nothing
    with (
        atomic_write(path) as file,
        pq.ParquetWriter(
            file,
            schema,
            use_dictionary=is_plain,
            write_statistics=is_plain,
            write_page_checksum=True,
        ) as writer,
    ):
        for table in chain([first], row_groups):
            writer.write_table(table)

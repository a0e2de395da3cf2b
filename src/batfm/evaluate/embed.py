"""`embed`: recordings → a Parquet table of embeddings."""

import json
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from batfm.embedding.batching import embed_entries
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.ledger import ledger_beside, open_ledger
from batfm.manifests.outcome import Outcome
from batfm.models.loading import Model, load
from batfm.progress import track
from batfm.storage.atomic import PathLike, atomic_write, output_file

EMBEDDINGS_VERSION = 1
_ROWS_A_GROUP = 128


def embed(
    model: Model,
    source: InputPaths,
    out: PathLike,
    *,
    time_expansion: float | None = None,
    accelerator: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
) -> Outcome:
    """Write a row for each readable recording, with its path as the input gives it."""
    inputs = Inputs(source)
    path = output_file(out, (".parquet", ".pq"), inputs.named)
    encoder = load(model, accelerator=accelerator, precision=precision)
    grid = encoder.grid_for(inputs)
    about = {"format_version": EMBEDDINGS_VERSION, "grid": grid.model_dump()}
    schema = pa.schema(
        {
            "path": pa.string(),
            "embedding": pa.list_(pa.float32(), encoder.dimensions),
            "patches": pa.int32(),
            "has_calls": pa.bool_(),
        },
        metadata={"batfm": json.dumps(about)},
    )
    count = 0
    with (
        open_ledger(ledger_beside(path)) as ledger,
        atomic_write(path) as file,
        pq.ParquetWriter(file, schema, use_dictionary=False, write_statistics=False) as writer,
    ):
        results = embed_entries([encoder], inputs, grid, time_expansion, inputs.threads(workers))
        good = ledger.sift(track(results, "Embedding", len(inputs)), inputs.passed_over)
        while rows := list(islice(good, _ROWS_A_GROUP)):
            vectors = np.concatenate([result.vector for _, result in rows])
            columns = [
                [entry.fields["path"] for entry, _ in rows],
                pa.FixedSizeListArray.from_arrays(vectors, encoder.dimensions),
                [result.patches for _, result in rows],
                [result.has_calls for _, result in rows],
            ]
            writer.write_table(pa.table(columns, schema=schema))
            count += len(rows)
    return Outcome(path, count, ledger.count)

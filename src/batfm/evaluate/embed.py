"""`embed`: recordings → a Parquet table of embeddings."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from batfm.embedding.embedder import Embedder, Embedding
from batfm.manifests.inputs import InputPaths
from batfm.manifests.job import Job
from batfm.manifests.manifest import Entry
from batfm.manifests.outcome import Outcome
from batfm.models.loading import Model, load
from batfm.spectrogram.declared import declared_inputs
from batfm.spectrogram.images.form import Images
from batfm.storage.atomic import PathLike, output_file
from batfm.tables.parquet import EMBEDDING, embedding_column, write_parquet

EMBEDDINGS_VERSION = 1
_ROWS_A_GROUP = 128


def embed(
    model: Model,
    source: InputPaths,
    out: PathLike,
    *,
    time_expansion: float | None = None,
    images: Images = None,
    accelerator: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
) -> Outcome:
    """Write a row for each readable recording, with its path as the input gives it.

    After a kill, the same call resumes.

    Args:
        model: An `Encoder`, a run folder, a checkpoint, an exported folder, `hf:OWNER/NAME`,
            `random:BACKBONE` or `imagenet:BACKBONE`.
        source: A manifest, a folder, an `s3://` folder or a file; or a list of any of those.
        out: The Parquet file to write.
        time_expansion: The factor for files that are too slow for bats and do not state one.
        images: The scale and look of another tool's images, as `shard` takes them.
        accelerator: `auto`, `cpu` or `cuda`.
        precision: `auto`, `bf16` or `fp32`. `auto` is bf16 where the hardware has it.
        workers: Threads. By default one a core, and more for S3.
    """
    inputs = declared_inputs(source, time_expansion, images)
    path = output_file(out, (".parquet", ".pq"), inputs.named)
    job = Job.of_file("embed", inputs, path, workers=workers)
    encoder = load(model, accelerator=accelerator, precision=precision)
    grid = encoder.grid_for(inputs)
    with job:
        results = job.sift(Embedder([encoder], grid).run(job, inputs))
        about = {"format_version": EMBEDDINGS_VERSION, "grid": grid.model_dump()}
        write_parquet(job.stage(path), _row_groups(results), about)
    return Outcome(path, job.used, job.skipped)


def _row_groups(results: Iterator[tuple[Entry, Embedding]]) -> Iterator[pa.Table]:
    while rows := list(islice(results, _ROWS_A_GROUP)):
        yield pa.table(
            {
                "path": [entry.fields["path"] for entry, _ in rows],
                EMBEDDING: embedding_column(np.concatenate([found.vectors for _, found in rows])),
                "patches": pa.array([found.patches for _, found in rows], pa.int32()),
                "has_calls": [found.has_calls for _, found in rows],
            }
        )

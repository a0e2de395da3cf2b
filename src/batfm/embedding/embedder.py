"""The one way from recordings to embeddings: in order, in flat memory, and through the cache."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import orjson
from platformdirs import user_cache_path

from batfm.config.sections import parse_size
from batfm.echolocation.patches import Patches, patches_of
from batfm.embedding.batching import Crops, embed_crops
from batfm.embedding.interfaces import Cropper, PatchEncoder
from batfm.errors import BadRecording
from batfm.manifests.inputs import reading_threads
from batfm.manifests.job import Entries, Job
from batfm.manifests.ledger import Results
from batfm.manifests.manifest import Entry
from batfm.spectrogram.grid import AnyGrid
from batfm.spectrogram.source import Source, open_source
from batfm.storage.cache import Cache, cache_key

CACHE_VARIABLE, CACHE_SIZE_VARIABLE = "BATFM_CACHE", "BATFM_CACHE_SIZE"
_CACHE_NAME, _CACHE_SIZE = "embeddings-1.sqlite", "2.5GB"

Measure: TypeAlias = Callable[[Source, Patches], np.ndarray]


class Embedding(NamedTuple):
    # (1, dimensions): a weighted mean over the recording's patches. Each augmented copy adds a row.
    vectors: np.ndarray
    measured: np.ndarray  # what the embedder's `measure` gave
    patches: int
    has_calls: bool
    identity: tuple[int, int]
    fields: dict[str, Any]  # the manifest keys that the file itself gives

    def to_bytes(self) -> bytes:
        arrays = self.vectors, self.measured
        layout = [(array.dtype.str, array.shape) for array in arrays]
        return b"".join([orjson.dumps([layout, *self[2:]]), b"\n", *(a.tobytes() for a in arrays)])

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Embedding":
        text, _, numbers = stored.partition(b"\n")
        (first, second), patches, has_calls, identity, fields = orjson.loads(text)
        vectors = np.frombuffer(numbers, first[0], math.prod(first[1])).reshape(first[1])
        measured = np.frombuffer(numbers[vectors.nbytes :], second[0]).reshape(second[1])
        return cls(vectors, measured, patches, has_calls, tuple(identity), fields)


class Augmenter(Protocol):
    """Makes copies of a recording's calls over the noise of another, its donor."""

    def donor(self, entry: Entry) -> Entry: ...

    def copies(self, entry: Entry, patches: Patches, front_end: Cropper) -> list[Crops]: ...


@dataclass(frozen=True)
class Embedder:
    """Several `encoders` must share a front end, and their vectors lie end to end.

    `measure` takes whatever else a caller needs from the same reading. It must be a module-level
    function, since the cache knows it by name. Vectors are rounded to `dtype` whether or not they
    are cached, so the cache never changes a result.
    """

    encoders: Sequence[PatchEncoder]
    grid: AnyGrid
    measure: Measure | None = None
    dtype: str = "float32"
    uses_cache: bool = True  # the user's, which outlasts the job
    # In place of cutting patches, for an encoder whose fingerprint covers how it reads a file.
    read: Callable[[Entry], tuple[list[Crops], Embedding]] | None = None

    def run(
        self, job: Job, entries: Entries, augmenter: Augmenter | None = None
    ) -> Results[Embedding]:
        """As a step of a job, with its threads, its progress bar and its journal."""
        results = self.embed(entries, reading_threads(entries, job.workers), job.journal, augmenter)
        return job.track(results, "Embedding", len(entries))

    def embed(
        self,
        entries: Iterable[Entry],
        threads: int | None = None,
        journal: Cache | None = None,
        augmenter: Augmenter | None = None,
    ) -> Generator[tuple[Entry, Embedding | BadRecording], None, None]:
        """A job's `journal` keeps every result until it ends, however small the user's cache is."""
        with closing(_users_cache() if self.uses_cache else Cache(None)) as cache:
            stores = [journal, cache] if journal else [cache]
            settings = self._settings if journal or self.uses_cache else None

            def cut(entry: Entry) -> tuple[list[Crops], tuple[bytes | None, Embedding]]:
                key = None
                if settings and (facts := entry.cache_facts()):
                    key = cache_key(
                        settings, facts, augmenter and augmenter.donor(entry).cache_facts()
                    )
                    for store in stores:
                        if stored := store.get(key):
                            return [], (None, Embedding.from_bytes(stored))
                crops, embedding = self.read(entry) if self.read else self._read(entry, augmenter)
                return crops, (key, embedding)

            for entry, result in embed_crops(self.encoders, entries, cut, threads):
                if isinstance(result, BadRecording):
                    yield entry, result
                    continue
                key, embedding = result.about
                if len(result.rows):
                    embedding = embedding._replace(vectors=result.rows.astype(self.dtype))
                if key:
                    value = embedding.to_bytes()
                    for store in stores:
                        store.put(key, value)
                yield entry, embedding

    @cached_property
    def _settings(self) -> bytes:
        models = [encoder.fingerprint(self.grid) for encoder in self.encoders]
        return cache_key(models, self.measure and self.measure.__qualname__, self.dtype)

    def _read(self, entry: Entry, augmenter: Augmenter | None) -> tuple[list[Crops], Embedding]:
        """The crops, and an embedding that lacks only their vectors."""
        with open_source(entry, self.grid) as source:
            patches = patches_of(source.spectrogram(), self.grid, entry.path)
            measured = self.measure(source, patches) if self.measure else np.empty(0)
        front_end = self.encoders[0].front_end
        copies = augmenter.copies(entry, patches, front_end) if augmenter else []
        facts = len(patches.pixels), patches.has_calls, patches.identity, source.header.fields
        return [Crops.of(patches, front_end), *copies], Embedding(np.empty(0), measured, *facts)


def _users_cache() -> Cache:
    folder = os.environ.get(CACHE_VARIABLE) or user_cache_path("batfm")
    most_bytes = parse_size(os.environ.get(CACHE_SIZE_VARIABLE) or _CACHE_SIZE)
    return Cache(None if folder == "off" else Path(folder, _CACHE_NAME), most_bytes)

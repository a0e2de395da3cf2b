"""The three sources of features: a batfm model, another tool's network, and its table.

Each gives features of the `entries` that it is asked for, sends those that it has none for to the
job's ledger, and says in `about` what it took.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from batfm.echolocation.patches import path_hash, short_hash
from batfm.embedding.embedder import Embedding
from batfm.errors import BadRecording, BatfmError
from batfm.evaluate.embedding_table import read_embeddings
from batfm.evaluate.features import Features, baseline_encoders, features_of, probe_embedder
from batfm.evaluate.name_matching import Matches, NameMatcher
from batfm.evaluate.tasks import ProbeSet
from batfm.manifests.inputs import Inputs, is_image, open_input
from batfm.manifests.job import Job
from batfm.manifests.ledger import Results
from batfm.manifests.manifest import Entry
from batfm.models.encoder import Encoder
from batfm.models.foreign.network import ForeignNetwork
from batfm.models.loading import load
from batfm.parallel import map_recordings
from batfm.progress import count_of, say

UNREADABLE = "unreadable"
_EXAMPLES = 5
_COMPARED_BYTES = 16 << 20


class OwnModel:
    lacking = UNREADABLE

    def __init__(self, name: str, model: Encoder | str, accelerator: str, precision: str) -> None:
        self.name, self._model = name, model
        self._hardware = {"accelerator": accelerator, "precision": precision}
        self.about: dict[str, Any] = {"kind": "batfm"}
        self.has_baselines = False
        self.missing_baselines: dict[str, str] = {}
        self.trained_on: np.ndarray | None = None

    def features(self, job: Job, probed: ProbeSet, entries: list[Entry]) -> Features:
        encoder, others = load(self._model, **self._hardware), dict[str, Encoder]()
        self.trained_on, self.about["model_id"] = encoder.trained_on, encoder.model_id()
        if origin := encoder.origin:
            self.about |= {"checkpoint_id": origin.checkpoint_id, "step": origin.step}
        if self.has_baselines:
            others, self.missing_baselines = baseline_encoders(encoder)
        for cause in self.missing_baselines.values():
            say(f"A baseline is left out: {cause}")
        results = probe_embedder(encoder, others, probed, uses_cache=True).run(job, entries)
        return features_of(_sifted(job, self.name, results), probed, encoder.dimensions, others)


class OtherNetwork:
    trained_on = None

    def __init__(
        self, name: str, network: ForeignNetwork, images: Path | None, probed: ProbeSet
    ) -> None:
        self.name, self._network, self._images = name, network, images and Inputs(images)
        self.lacking = f"no image for {name}" if images else UNREADABLE
        network.try_on(self._images or probed.entries)
        self.about = {"kind": "network", **network.about, "input": str(network.prepare)}
        self.about["dimensions"] = network.dimensions
        self.about["taken"] = taken = [f"{self.about['network']}; {self.about['input']}."]
        if "prefix" in self.about:
            unused = ", ".join(f"{k} ({n})" for k, n in self.about["unused_tensors"].items())
            where = f"under {self.about['prefix']}*" if self.about["prefix"] else "with no prefix"
            taken.append(f"Its weights are those {where}. Tensors not used: {unused or 'none'}.")
        if not images and not all(is_image(entry.path) for entry in probed.entries):
            taken.append(
                "Of audio it gets batfm's spectrograms, which may be unlike those that it was "
                "trained on. To be fair to it, give it its own with --network images=FOLDER."
            )
        _announce(name, taken)

    def features(self, job: Job, probed: ProbeSet, entries: list[Entry]) -> Features:
        with self._network.in_use():
            if self._images:
                results = self._of_own_images(job, probed, entries, self._images)
            else:
                results = self._network.embedder().run(job, entries)
            return features_of(_sifted(job, self.name, results), probed, self._network.dimensions)

    def _of_own_images(
        self, job: Job, probed: ProbeSet, entries: list[Entry], images: Inputs
    ) -> Results[Embedding]:
        listed = list(images)
        names = [str(x.get("source_path") or x.path) for x in listed]
        matches = NameMatcher(probed.inputs).match(names, str(images))
        wanted = sorted({n for entry in entries for n in matches.rows_of.get(entry.path, ())})
        vectors = np.full((len(listed), self._network.dimensions), np.nan, np.float32)
        results = self._network.embedder().run(job, [listed[n] for n in wanted])
        for row, (image, result) in zip(wanted, results, strict=True):
            if isinstance(result, BadRecording):
                job.ledger.add(image.path, result)
            else:
                vectors[row] = result.vectors[0]
        return _means(self, job, entries, matches, vectors, "image")


class OtherTable:
    trained_on = None

    def __init__(self, name: str, path: Path, probed: ProbeSet) -> None:
        self.name, self.lacking = name, f"no row in {name}"
        matcher, keys = NameMatcher(probed.inputs), {k for x in probed.entries for k in x.fields}
        names, self._vectors, columns = read_embeddings(path, matcher, keys)
        self._matches = matcher.match(names, str(path))
        if not self._matches.rows_of:
            raise BatfmError(
                f"{path}: no row names a recording of {probed.inputs}. It has names such as "
                f"{names[0] if names else ''!r}, and the manifest {probed.entries[0].path!r}"
            )
        self.about: dict[str, Any] = {"kind": "table", "dimensions": self._vectors.shape[1]}
        self.about["taken"] = [f"{columns}."]
        _announce(name, self.about["taken"])

    def features(self, job: Job, probed: ProbeSet, entries: list[Entry]) -> Features:
        results = _means(self, job, entries, self._matches, self._vectors, "row")
        return features_of(_sifted(job, self.name, results), probed, self._vectors.shape[1])


Extractor: TypeAlias = OwnModel | OtherNetwork | OtherTable


def _means(
    source: OtherNetwork | OtherTable,
    job: Job,
    entries: list[Entry],
    matches: Matches,
    vectors: np.ndarray,
    noun: str,
) -> Results[Embedding]:
    """Each recording's mean over its rows. What has no partner, on either side, is reported."""
    is_whole, means, used, empty = np.isfinite(vectors).all(1), {}, set[int](), set[int]()
    for entry in entries:
        rows = matches.rows_of.get(entry.path, [])
        empty.update(row for row in rows if not is_whole[row])
        if rows := [row for row in rows if is_whole[row]]:
            means[entry.path] = vectors[rows].mean(0, keepdims=True)
            used.update(rows)
    for name in matches.strays:
        job.ledger.add(name, f"this {noun} of {source.name} matches no recording in the manifest")
    missing = [entry.path for entry in entries if entry.path not in means]
    notes = [f"{count_of(len(used), noun)} for {count_of(len(means), 'recording')}, averaged."]
    notes += _examples(matches.strays, "names that match no recording")
    notes += _examples(missing, f"recordings with no {noun}, which no model is scored on")
    if empty:
        notes.append(f"{count_of(len(empty), noun)} without a whole vector: not used.")
    source.about |= {"unmatched_names": len(matches.strays), "missing_recordings": len(missing)}
    source.about["taken"] += notes
    _announce(source.name, notes)
    contents = _content_hashes(means)
    for entry in entries:
        if entry.path not in means:
            yield entry, BadRecording(source.lacking)
            continue
        identity = (by_path := path_hash(entry.path)), contents.get(entry.path, by_path)
        yield entry, Embedding(means[entry.path], np.empty(0), 0, True, identity, {})


def _content_hashes(means: dict[str, np.ndarray]) -> dict[str, int]:
    """Of the files whose vectors are equal, which may be copies. No other file is opened."""
    alike = defaultdict(list)
    for path, vector in means.items():
        alike[short_hash(vector.tobytes())].append(path)

    def content(path: str) -> int:
        with open_input(path, whole=True) as file:
            return short_hash(file.read(_COMPARED_BYTES))

    suspects = [path for paths in alike.values() if len(paths) > 1 for path in paths]
    return {path: x for path, x in map_recordings(content, suspects) if isinstance(x, int)}


def _sifted(job: Job, name: str, results: Results[Embedding]) -> Iterator[tuple[Entry, Embedding]]:
    """A model that can use nothing is an error, even after one that could."""
    before, cause = job.used, ""

    def noting_a_cause() -> Results[Embedding]:
        nonlocal cause
        for entry, result in results:
            if isinstance(result, BadRecording):
                cause = cause or f"{entry.path}: {result}"
            yield entry, result

    yield from job.sift(noting_a_cause())
    if job.used == before:
        raise BatfmError(f"{name} can use none of the recordings; {cause}")


def _examples(names: list[str], what: str) -> list[str]:
    more = ", …" if len(names) > _EXAMPLES else ""
    examples = ", ".join(names[:_EXAMPLES])
    return [f"{what.capitalize()}: {len(names)} ({examples}{more})."] if names else []


def _announce(name: str, notes: list[str]) -> None:
    for note in notes:
        say(f"{name}: {note}")

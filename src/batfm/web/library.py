"""What the app knows and does, without HTTP: listing, listening, guessing and refitting."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from batfm.classify.features import Features, Listener
from batfm.classify.fit import features_to_fit, fit_head, write_head
from batfm.classify.head import Head, is_head
from batfm.echolocation.patches import path_hash, short_hash
from batfm.errors import BadRecording, BatfmError
from batfm.evaluate.labelled import TooFewLabels, labels_of
from batfm.manifests.manifest import Entry
from batfm.models.encoder import ModelConfig
from batfm.models.hardware import pick_device
from batfm.models.loading import baseline, load
from batfm.progress import say
from batfm.spectrogram.grid import Grid
from batfm.storage.paths import real_path
from batfm.taxa.codes import NO_ID, NOISE, tidy_label
from batfm.taxa.species_lists import SpeciesLists
from batfm.web.index import Index
from batfm.web.media import Media
from batfm.web.sources import listed
from batfm.web.store import Row, Store

_ROWS_AT_ONCE = 128
_MOST_FOLDERS = 500


class NotFound(BatfmError):
    pass


@dataclass
class Library:
    sources: Sequence[str]
    workspace: Path
    model: str | None
    lists: SpeciesLists
    time_expansion: float | None
    accelerator: str
    waiting: int = 0  # recordings not yet listened to
    failure: str = ""  # why listening stopped, if it did
    folders: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.store, self.uploads = Store(self.workspace), self.workspace / "uploads"
        self.listener, self.head = self._load()
        self.media = Media(self.listener.grid, self.time_expansion)
        self.index = Index(self.listener.encoder.dimensions)
        self._lock, self._refitting = threading.Lock(), threading.Lock()
        self._scanning, self._stop = threading.RLock(), threading.Event()
        self._worker: threading.Thread | None = None

    def scan(self) -> None:
        """List the sources now, and listen to them in the background."""
        with self._scanning:
            found = list(listed(self.sources, self.workspace))
            self.close()
            ids = self.store.add(found, but_for=str(self.uploads))
            good = [number for number, (_, bad) in zip(ids, found, strict=True) if not bad]
            uploads = self.store.rows("present AND instr(folder, ?) = 1", str(self.uploads))
            todo = list(dict.fromkeys([*good, *(row.id for row in uploads)]))
            folders = sorted({os.path.dirname(entry.path) for entry, bad in found if not bad})
            while len(folders) > _MOST_FOLDERS:
                folders = sorted(set(map(os.path.dirname, folders)))
            self.folders, self.waiting, self.failure = [*folders, str(self.uploads)], len(todo), ""
            self._stop = threading.Event()
            self._worker = threading.Thread(target=self._listen_to_all, args=(todo, self._stop))
            self._worker.start()

    def close(self) -> None:
        with self._scanning:
            if self._worker:
                self._stop.set()
                self._worker.join()

    def row(self, number: int) -> Row:
        """A listed recording, unless a link has since been put in its place."""
        rows = self.store.take([number])
        if not rows or real_path(rows[0].entry.path) != rows[0].entry.path:
            raise NotFound("no such recording")
        return rows[0]

    def hear(self, number: int, again: bool = False) -> None:
        """Let one recording jump the queue."""
        row = self.row(number)
        if again or number not in self.index:
            self._note([row], [*self.listener.features([row.entry], self.time_expansion)])

    def vet(self, number: int, labels: list[str], vetter: str) -> None:
        """A label that is already in use keeps its spelling. None at all takes the label back."""
        self.row(number)
        known = {name.casefold(): name for name in self.labels()}
        tidy: Callable[[str], str] = tidy_label if self.store.target == "label" else str.strip
        names = [known.get(tidy(x).casefold(), tidy(x)) for x in labels if x.strip()]
        self.store.vet(number, list(dict.fromkeys(names)), vetter.strip())

    def labels(self) -> list[str]:
        classes = self.head.config.classes if self.head else []
        return list(dict.fromkeys([NOISE, NO_ID, *classes, *self.store.used_labels()]))

    def similar(self, number: int, count: int) -> list[dict[str, Any]]:
        self.hear(number)
        near = dict(self.index.similar(number, 4 * count)) if number in self.index else {}
        return [s | {"likeness": near[s["id"]]} for s in self.store.summaries([*near])[:count]]

    def refit(self) -> dict[str, Any]:
        """From the vetted labels and the head's own examples. Then all are guessed anew."""
        with self._refitting:
            target, entries = self.store.target, (row.entry for row in self.store.vetted())
            vetted = [entry for entry in entries if labels_of(entry, target)]
            results = features_to_fit(self.listener, vetted, self.time_expansion, None)
            found = [(entry, f) for entry, f in results if not isinstance(f, BadRecording)]
            if not found:
                raise TooFewLabels("too few labels: no readable recording has been vetted yet")
            earlier = self.head.examples if self.head else None
            if earlier:  # a vetted label replaces the one that the head was given
                ours = np.array([*map(path_hash, self.store.ever_vetted())], np.uint64)
                earlier = earlier.take(~np.isin(earlier.paths, ours.view(np.int64)))
            head, scores = fit_head(self.listener, found, target, earlier=earlier)
            write_head(head, scores, self.workspace / "head")
            self.store.set("refitted_from", self._origin)
            with self._lock:
                self.head, ids = head, self.index.ids()
            for rows in self._in_parts(ids, 8 * _ROWS_AT_ONCE):
                with self._lock:
                    self._guess(rows)
            return scores | {"unreadable": len(vetted) - len(found)}

    def _load(self) -> tuple[Listener, Head | None]:
        """A refitted head goes on being used for as long as the same model is given, or none."""
        own, store, head = self.workspace / "head", self.store, None
        if self.model and is_head(self.model):
            head = Head.read(self.model, self.accelerator)
            listener = head.listener
        else:
            if self.model:
                encoder = load(self.model, accelerator=self.accelerator)
            else:
                encoder = baseline(ModelConfig(input_size=112)).to(pick_device(self.accelerator))
            listener = Listener(encoder, encoder.grid or Grid(), "calls")
        settings = head.config.model_dump_json() if head else ""
        self._origin = f"{listener.encoder.digest()} {short_hash(settings.encode())}"
        if is_head(own) and (not self.model or store.setting("refitted_from") == self._origin):
            head = Head.read(own, self.accelerator)
            self._origin = store.setting("refitted_from") or ""
            listener = head.listener
        elif not self.model:
            say(
                "With no --model, an untrained encoder is used. A trained one tells species better."
            )
        target = head.config.target if head else store.target
        if target != store.target and store.ever_vetted():
            raise BatfmError(
                f"{self.workspace} holds labels for {store.target!r}, and this head gives "
                f"{target!r}; choose another --workspace"
            )
        store.set("target", target)
        store.forget_guesses()
        if head:
            self.lists.check(head.config.classes)
        return listener, head

    def _in_parts(self, ids: list[int], size: int) -> Iterator[list[Row]]:
        return (self.store.take(ids[at : at + size]) for at in range(0, len(ids), size))

    def _listen_to_all(self, ids: list[int], stop: threading.Event) -> None:
        rows: list[Row] = []  # given out, and not yet back

        def entries() -> Iterator[Entry]:
            for row in chain.from_iterable(self._in_parts(ids, _ROWS_AT_ONCE)):
                rows.append(row)
                yield row.entry

        try:
            wanted = takewhile(lambda _: not stop.is_set(), entries())
            results, size = self.listener.features(wanted, self.time_expansion), 8
            while done := list(islice(results, size)):
                self._note(rows[: len(done)], done)
                del rows[: len(done)]
                self.waiting, size = self.waiting - len(done), min(2 * size, _ROWS_AT_ONCE)
        except Exception as error:
            self.failure = str(error)
            raise
        finally:
            self.waiting = 0

    def _note(self, rows: list[Row], results: list[tuple[Entry, Features | BadRecording]]) -> None:
        pairs = [(row.id, result) for row, (_, result) in zip(rows, results, strict=True)]
        good = {number: found for number, found in pairs if isinstance(found, Features)}
        self.store.note_found(
            (n, good[n].fields, None) if n in good else (n, None, str(found)) for n, found in pairs
        )
        with self._lock:
            for number, features in good.items():
                self.index.put(number, features)
            self._guess(self.store.take([*good]))

    def _guess(self, rows: list[Row]) -> None:
        if self.head and rows:
            ids, sites = [row.id for row in rows], [row.described.get("site") for row in rows]
            allowed = self.lists.allowed(sites, self.head.config.classes)
            self.store.note_guesses(ids, self.head.predict(self.index.take(ids), allowed))

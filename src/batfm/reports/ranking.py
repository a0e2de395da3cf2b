"""Rankings of runs and other models. Scores on other labels or splits never share one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from batfm.runs.folder import Run, checkpoint_id
from batfm.runs.probes import Result, models_of


class Place(NamedTuple):
    name: str
    run: Run | None  # whose checkpoint was scored, if it is among those given
    scores: Result
    probe: Result  # the whole result that has them
    is_last: bool = True  # of the run's checkpoints

    @property
    def score(self) -> float:
        return self.scores["balanced_accuracy"]


@dataclass
class Ranking:
    places: list[Place] = field(default_factory=list)  # the best first

    @property
    def probe(self) -> Result:
        """One of its results. They agree on the labels, the split and the recordings."""
        return self.places[0].probe

    def rank(self, place: Place) -> int:
        return 1 + sum(other.score > place.score for other in self.places)

    def gap(self, place: Place) -> dict[str, Any] | None:
        """To the best. Only two that were scored side by side have a paired interval."""
        best = self.places[0]
        if place.probe is not best.probe or place is best:
            return None
        return lead_of(place.probe, place.scores["model"], best.scores["model"])


def rankings(runs: Sequence[Run], later: Sequence[Result]) -> list[Ranking]:
    """Those of the `later` probes in their order, then those of the runs' own last probes."""
    found: dict[tuple[Any, ...], Ranking] = {}
    seen = set()
    for place in (*_later_places(runs, later), *_own_places(runs)):
        probe = place.probe
        test = tuple(map(probe.get, ("split_id", "recordings_id", "recordings", "folds")))
        # A model that was probed again counts once. The same name may stand for other weights.
        weights = place.scores.get("model_id") or place.score
        if (key := (test, place.name, None if place.run else weights)) not in seen:
            seen.add(key)
            found.setdefault(test, Ranking()).places.append(place)
    for ranking in found.values():
        ranking.places.sort(key=lambda place: -place.score)
    return list(found.values())


def lead_of(result: Result, name: str, other: str) -> dict[str, Any] | None:
    """In balanced accuracy, with its paired interval."""
    for pair in result.get("differences", ()):
        low, high = pair["lead_interval"]
        if (pair["of"], pair["over"]) == (name, other):
            return {"lead": pair["lead"], "lead_interval": [low, high]}
        if (pair["of"], pair["over"]) == (other, name):
            return {"lead": 0 - pair["lead"], "lead_interval": [0 - high, 0 - low]}
    return None


def _later_places(runs: Sequence[Run], later: Sequence[Result]) -> Iterator[Place]:
    """A score is a run's only while the run still has the checkpoint that was scored."""
    holders: dict[str | None, list[tuple[Run, bool]]] = {}
    for run in runs if later else ():
        for file in (run.checkpoint, run.best_checkpoint):
            if found := checkpoint_id(file):
                holders.setdefault(found, []).append((run, file == run.checkpoint))
    for result in later:
        for name, scores in models_of(result).items():
            for run, is_last in holders.get(scores.get("checkpoint_id"), ()):
                title = str(run.folder if is_last else run.best_checkpoint)
                yield Place(title, run, scores, result, is_last)
            if scores.get("checkpoint_id") not in holders:
                step = f" at step {scores['step']}" if "step" in scores else ""
                yield Place(name + step, None, scores, result)


def _own_places(runs: Sequence[Run]) -> Iterator[Place]:
    for run in runs:
        for log in run.read_probes()[-1:]:
            yield Place(str(run.folder), run, log, log)

"""What went wrong in a run, if anything, from its logs. docs/evaluation.md gives the rules."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from batfm.runs.folder import PROBE_SCORE, Run
from batfm.storage.atomic import PathLike

# The std of unit vectors cannot pass 1/√D, so it is read as std·√D. This is the field's
# band of 0.02 at D = 128.
COLLAPSED_SPREAD = 0.02 * math.sqrt(128)
COLLAPSED_RANK = 1.5
LOSS_LEAP = 1.0
LOSS_RISE = 1.5
GRADIENT_RISE = 5
SOLVED_TOP1 = 0.8
PROBE_GAIN = 0.01
STARVED_SHARE = 0.2
_MIN_PROBES = 3
_PERFECT = 0.97


@dataclass(frozen=True)
class Check:
    name: str
    is_found: bool | None  # None where the logs cannot tell
    evidence: str
    curves: tuple[str, ...]  # the metrics that show it
    advice: str


@dataclass(frozen=True)
class Diagnosis:
    checks: list[Check]  # the gravest first

    @property
    def found(self) -> list[Check]:
        return [check for check in self.checks if check.is_found]

    @property
    def verdict(self) -> str:
        return self.found[0].name if self.found else "healthy" if self.checks else ""


class _Log:
    """Medians of stretches of the log, so that no single step decides."""

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        self.rows, self._fifth = rows, max(len(rows) // 5, 1)

    def late(self, key: str) -> float:
        return median(self.values(key)[-self._fifth :] or [0.0])

    def values(self, key: str, after_step: int = 0) -> list[float]:
        """A step that fp16 skipped has no gradient."""
        return [row[key] for row in self.rows if key in row and row["step"] > after_step]

    def lowest(self, key: str, after_step: int) -> float:
        values = self.values(key, after_step)
        starts = range(len(values) - max(self._fifth, 3) + 1)[:: self._fifth // 10 + 1]
        stretches = (median(values[n : n + max(self._fifth, 3)]) for n in starts)
        return min(stretches, default=self.late(key))


def diagnose(folder: PathLike) -> Diagnosis:
    """Check a run, finished or not. One that has logged nothing has no verdict.

    Args:
        folder: The run folder.
    """
    run = Run(Path(folder))
    if not run.facts.exists():
        return Diagnosis([])
    facts, log = run.read_facts(), _Log(run.read_metrics())
    is_nan = run.failure.exists() and "NaN" in run.failure.read_text(errors="replace")
    if not log.rows:
        return Diagnosis([_instability(True, "The loss was not finite at once.")] if is_nan else [])
    probes, config = run.read_probes(), facts["config"]
    moco, batch_size = config["moco"], config["data"]["batch_size"]
    filled = min(moco["queue_size"], facts["samples"]) // batch_size  # till then, the loss rises
    stall = _stall(probes)
    return Diagnosis(
        [
            _unsteadiness(log, filled, batch_size, is_nan),  # first, since it can end in collapse
            _collapse(log, facts["query_dimensions"]),
            _shortcut(log, probes, stall),
            stall,
            _starvation(log),
        ]
    )


def random_baseline(probes: list[dict[str, Any]]) -> dict[str, Any] | None:
    return next((p["baselines"]["random"] for p in reversed(probes) if p.get("baselines")), None)


def _collapse(log: _Log, dimensions: int) -> Check:
    spread, rank = log.late("ssl_emb_std") * math.sqrt(dimensions), log.late("ssl_effective_rank")
    return Check(
        "collapse",
        spread < COLLAPSED_SPREAD or rank < COLLAPSED_RANK,
        f"The embeddings' spread (std·√D) is {spread:.2f} of a possible 1, and their effective "
        f"rank is {rank:.1f}. Under {COLLAPSED_SPREAD:.2f} or {COLLAPSED_RANK}, they are all but "
        "alike.",
        ("ssl_emb_std", "ssl_effective_rank"),
        "Lower optimizer.lr or optimizer.weight_decay, and check the views with `batfm views`. "
        "A run of a few dozen steps may only be too young.",
    )


def _unsteadiness(log: _Log, filled: int, batch_size: int, is_nan: bool) -> Check:
    loss, lowest = log.late("loss"), log.lowest("loss", filled)
    gradient, calmest = log.late("grad_norm"), log.lowest("grad_norm", filled)
    losses = log.values("loss", filled)
    leap = LOSS_LEAP * max(1, 4 / math.sqrt(batch_size))  # a small batch's loss is noisy anyway
    leaps = sum(abs(after - before) > leap for before, after in pairwise(losses))
    has_risen = loss > max(LOSS_RISE * lowest, lowest + leap)
    has_grown = gradient > GRADIENT_RISE * max([calmest, *log.values("grad_norm")[:1]])
    return _instability(
        is_nan or has_risen or has_grown or leaps > max(len(losses) // 10, 2),
        ("The loss became NaN or infinite. " if is_nan else "")
        + f"The loss leaps {leaps} times in {len(losses)} logged steps, and ends at {loss:.2f}, "
        f"against {lowest:.2f} at its lowest. The gradient's norm ends at {gradient:.3g}, against "
        f"{calmest:.3g} at its calmest.",
    )


def _instability(is_found: bool, evidence: str) -> Check:
    advice = "Lower optimizer.lr, or raise optimizer.warmup_steps."
    return Check("instability", is_found, evidence, ("loss", "grad_norm"), advice)


def _shortcut(log: _Log, probes: list[dict[str, Any]], stall: Check) -> Check:
    """Either the views are matched with ease and to no gain, or recorders are what was learned."""
    is_contrastive, is_found = "contrastive_top1" in log.rows[-1], None
    top1 = log.late("contrastive_top1") if is_contrastive else 0
    evidence = f"{top1:.0%} of views find their partner." if is_contrastive else ""
    if probes:
        last = probes[-1]
        untrained = last.get("baselines", {}).get("random")
        is_no_better = (
            bool(untrained) and untrained["lead_interval"][0] <= 0 and _lift(last) < _PERFECT
        )
        is_found = top1 > SOLVED_TOP1 and (bool(stall.is_found) or is_no_better)
        if is_found:
            evidence += " Yet the probe shows no clear gain."
        if (recorder := last.get("recorder")) and last["target"] != "device":
            ours, theirs = _lift(last), _lift(recorder)
            start = (random_baseline(probes) or probes[0]).get("recorder") or recorder
            is_found |= theirs > max(ours, _lift(start) + 0.1)
            evidence += (
                f" From chance to perfect, the embedding is {ours:.0%} of the way to naming the "
                f"{last['target']}, and {theirs:.0%} of the way to naming the recorder."
            )
    else:
        evidence += " Without a probe, a shortcut cannot be told from learning."
    return Check(
        "shortcut",
        is_found,
        evidence,
        ("contrastive_top1", PROBE_SCORE, "probe_recorder_accuracy"),
        "The two views share something other than the bat, such as a background. Raise "
        "augment.same_recording, augment.noise_mix or augment.strength.",
    )


def _lift(scores: dict[str, Any]) -> float:
    return max(scores["balanced_accuracy"] - scores["chance"], 0) / max(1 - scores["chance"], 1e-9)


def _stall(probes: list[dict[str, Any]]) -> Check:
    scores, findings, evidence = [p["balanced_accuracy"] for p in probes], [], []
    if len(scores) >= _MIN_PROBES:
        early = len(scores) // _MIN_PROBES
        before, after = max(scores[:early]), max(scores[early:])
        findings.append(after < before + PROBE_GAIN)
        evidence.append(
            f"The best probe was {before:.1%} by step {probes[early - 1]['step']}, and "
            f"{after:.1%} after it."
        )
    if untrained := random_baseline(probes):
        findings.append(max(scores) <= untrained["balanced_accuracy"])
        evidence.append(
            f"Its best, {max(scores):.1%}, compares with {untrained['balanced_accuracy']:.1%} for "
            "random weights."
        )
    return Check(
        "stalled probe",
        (any(findings) and max(scores) < _PERFECT) if findings else None,
        " ".join(evidence) or f"It takes {_MIN_PROBES} probes, or the baselines, to tell.",
        (PROBE_SCORE, "loss"),
        "More steps of the same will not help. Use checkpoints/best.ckpt, set probe.patience to "
        "stop sooner, or add more varied recordings.",
    )


def _starvation(log: _Log) -> Check:
    waiting = log.late("data_wait_share")
    return Check(
        "starved device",
        waiting > STARVED_SHARE,
        f"{waiting:.0%} of the time goes to waiting for data.",
        ("data_wait_share", "samples_per_s"),
        "Raise data.workers, set data.copy_to_cache, or use augment.backend=torch. "
        "`batfm doctor` times each stage.",
    )

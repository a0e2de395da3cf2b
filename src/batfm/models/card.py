"""The model card. It states training and scores only of the very weights beside it."""

import re
from typing import Any

from batfm.models.encoder import Encoder, Origin
from batfm.models.rendering import rendered
from batfm.runs.folder import Run

_MAY_CHANGE_ON_RESUME = {"out", "trainer", "data", "probe", "slurm"}
_HEADING = re.compile(r"^(?=##? )", re.M)
_CLAIM = re.compile(r"without labels, for \d+ steps|accuracy of a linear probe|\| This encoder ")
_ABOUT_THE_MODEL = re.compile(r"# A bat-call encoder|## (Use|Training|Evaluation)[ \t]*$", re.M)


def card_text(
    encoder: Encoder, summary: dict[str, Any], shape: tuple[int, ...], is_timm: bool
) -> str:
    origin = encoder.origin
    facts, probe = _history(origin) if origin else (None, None)
    return rendered(
        "card.md",
        encoder=encoder,
        summary=summary,
        shape=shape,
        is_timm=is_timm,
        origin=origin,
        facts=facts,
        probe=probe,
    )


def revised_card(edited: str, new: str, model_id: str) -> str | None:
    """The `edited` card with the `new` one's sections on the model, if its own are of another.

    Its front matter, its limits and the sections that the user added stay.
    """
    if model_id in edited or not _CLAIM.search(edited):
        return None
    front, *sections = _HEADING.split(edited.replace("\r\n", "\n"))
    described = [text for text in _HEADING.split(new) if _ABOUT_THE_MODEL.match(text)]
    kept = [text for text in sections if not (_ABOUT_THE_MODEL.match(text) or _CLAIM.search(text))]
    return "".join(["" if _CLAIM.search(front) else front, *described, *kept])


def _history(origin: Origin) -> tuple[dict[str, Any] | None, dict[str, Any] | None]:
    """The facts of the run around the checkpoint, if that run wrote it; and its probe of it."""
    run = Run(origin.checkpoint.parent.parent)
    if not run.facts.exists():
        return None, None
    facts = run.read_facts()
    settled = origin.settings.keys() - _MAY_CHANGE_ON_RESUME
    if facts["shards"] != origin.shards or any(
        facts["config"].get(key) != origin.settings[key] for key in settled
    ):
        return None, None
    probes = (log for log in run.read_probes() if log["step"] == origin.step)
    # Probes of 0.4.0 and before name no model, so the step must do.
    same = (log for log in probes if log.get("model_id", origin.model_id) == origin.model_id)
    return facts, next(same, None)

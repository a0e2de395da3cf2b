"""Species codes, as bat software and people write them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from batfm.taxa.names import members

NOISE, NO_ID = "NOISE", "NoID"
_SPELLINGS = {
    spelling.casefold(): spelling
    for spelling in (
        *(NOISE, NO_ID, "NoBat", "LowF", "HighF", "HiLo", "25k", "40k", "40kMyo"),
        *("Myotis", "Murina", "Eumops", "Anoura", "social", "buzz", "rain", "wind", "insect"),
    )
}


_NOT_BATS = ("noise", "nobat", "notbat")


def tidy_label(text: str) -> str:
    """Codes of four or six letters, and couplets of them, become upper case."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    is_code = re.fullmatch("[A-Za-z]{4}|[A-Za-z]{6}", text) or members(text)
    return _SPELLINGS.get(text.casefold(), text.upper() if is_code else text)


def best_label(manual: str | None, auto: str | None = None) -> dict[str, str | list[str]]:
    """Manifest keys for two IDs, each perhaps a list. A manual ID outranks an automatic one."""
    for source, text in (("manual", manual), ("auto", auto)):
        labels = [tidy_label(part) for part in re.split("[,;]", text or "") if part.strip()]
        if labels := list(dict.fromkeys(labels)):
            return {"label": labels if len(labels) > 1 else labels[0], "label_source": source}
    return {}


def is_noise(label: object) -> bool:
    labels = label if isinstance(label, list) else [label]
    return bool(labels) and all(str(x).strip().casefold() in _NOT_BATS for x in labels)


def is_vetted(fields: Mapping[str, object]) -> bool:
    """Whether a manifest line's label is a person's. One that names no source is."""
    return fields.get("label_source") in (None, "", "manual", "folder")


def is_unidentified(label: str) -> bool:
    return label.replace(" ", "").casefold() == "noid"


def merge_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map each label to its class: case is ignored, and MYOLUC joins MYLU when both occur."""
    spellings = sorted(set(labels))
    name = {label.casefold(): label for label in reversed(spellings)}
    long_forms: dict[str, list[str]] = {}
    for key in name:
        if re.fullmatch("[a-z]{6}", key) and key not in _SPELLINGS:
            long_forms.setdefault(key[:2] + key[3:5], []).append(key)
    for short, keys in long_forms.items():
        if short in name and len(keys) == 1:
            name[keys[0]] = name[short]
    return {label: name[label.casefold()] for label in spellings}

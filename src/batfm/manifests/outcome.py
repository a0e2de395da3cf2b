"""What commands return. Each also stands for its output's path, so the next can take it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Outcome:
    """What a batch wrote, how many recordings it used, and how many files it skipped."""

    out: Path
    recordings: int
    skipped: int = 0

    def __fspath__(self) -> str:
        return str(self.out)


class Scores(dict[str, Any]):
    """The scores of a fitted model, which also stand for its folder."""

    def __init__(self, out: Path, scores: dict[str, Any]) -> None:
        super().__init__(scores)
        self.out = out

    def __fspath__(self) -> str:
        return str(self.out)

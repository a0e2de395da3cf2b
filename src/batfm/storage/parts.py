"""A job cut into parts, which one process or the tasks of a job array build.

The parts do not depend on the number of tasks, so the result does not either. Whichever process
finishes the last part joins them.
"""

import re
import shutil
from contextlib import AbstractContextManager, nullcontext

from batfm.errors import BatfmError
from batfm.progress import say
from batfm.storage.atomic import PathLike, local, remove_partials
from batfm.storage.lock import sole_writer, turn_at

PARTS_FOLDER = ".batfm-parts"


def parse_task(task: str | None) -> tuple[int, int]:
    """`"I/N"` is task I of N, counted from 0. None is the whole job."""
    match = re.fullmatch(r"(\d+)/(\d+)", task or "0/1")
    if not match or int(match[1]) >= int(match[2]):
        raise BatfmError(f"--task {task}: write I/N with I from 0 to N−1, as in 0/100")
    return int(match[1]), int(match[2])


class Parts:
    def __init__(self, folder: PathLike, task: str | None) -> None:
        self.folder, self.task = local(folder), task
        self._index, self._tasks = parse_task(task)

    def mine(self, count: int) -> range:
        return range(self._index, count, self._tasks)

    def building(self) -> AbstractContextManager[None]:
        return nullcontext() if self.task else sole_writer(self.folder)

    def alone(self) -> AbstractContextManager[None]:
        """Within `building`, keep the other tasks out."""
        return turn_at(self.folder) if self.task else nullcontext()

    def report_waiting(self, missing: list[int]) -> None:
        tasks = sorted({number % self._tasks for number in missing})
        named = ",".join(map(str, tasks[:20])) + (",…" if len(tasks) > 20 else "")
        say(f"Task {self.task} is done. The result appears when these tasks are: {named}")

    def clear(self) -> None:
        shutil.rmtree(self.folder / PARTS_FOLDER, ignore_errors=True)
        if self.task:
            remove_partials(self.folder)

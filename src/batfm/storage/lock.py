"""One writer a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from batfm.errors import BatfmError
from batfm.storage.atomic import remove_partials

LOCK_NAME = ".batfm-lock"
_WAIT_S = 7  # the loader workers of a killed run may keep its lock for five seconds


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold `folder` for this job. The system frees the lock if the job is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_NAME, timeout=_WAIT_S)
    try:
        lock.acquire()
    except Timeout:
        raise BatfmError(f"{folder}: another batfm job is writing to this folder") from None
    try:
        remove_partials(folder)
        yield
    finally:
        lock.release()

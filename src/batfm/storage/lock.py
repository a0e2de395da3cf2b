"""One writer a folder. The system frees a lock when its holder is killed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from batfm.errors import BatfmError
from batfm.storage.atomic import remove_partials

LOCK_NAME = ".batfm-lock"
_WAIT_S = 7  # the loader workers of a killed run may keep its lock for five seconds


@contextmanager
def sole_writer(folder: Path, output: Path | None = None, waits: bool = True) -> Iterator[None]:
    """Hold `folder` for a whole job, or refuse if another job does. Errors name the `output`."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_NAME, timeout=_WAIT_S if waits else 0)
    try:
        lock.acquire()
    except Timeout:
        raise BatfmError(f"{output or folder}: another batfm job is writing here") from None
    try:
        remove_partials(folder)
        yield
    finally:
        lock.release()


@contextmanager
def turn_at(folder: Path) -> Iterator[None]:
    """Wait for `folder`, which processes of one job take in turn."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK_NAME):
        yield


def is_held(folder: Path) -> bool:
    if not (folder / LOCK_NAME).exists():
        return False
    try:
        with FileLock(folder / LOCK_NAME, timeout=0):
            return False
    except Timeout:
        return True
    except PermissionError:  # someone else's folder
        return False

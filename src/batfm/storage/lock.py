"""One writer a folder. A lock does not outlive its holder.

Where the file system has flock, the system frees a lock when its holder is killed. Elsewhere, as on
some Lustre and NFS mounts, the lock is a lease: a marker file that its holder keeps renewing, and
that another job may take once it has watched it go unrenewed. That compares no two hosts' clocks.
filelock's own fallback is a plain marker, which no other host ever removes.
"""

import errno
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import (
    BaseFileLock,
    FileLock,
    LeaseCompromise,
    SoftFileLease,
    Timeout,
    lock_descriptor,
)

from batfm.errors import BatfmError
from batfm.progress import say
from batfm.storage.atomic import remove_partials

LOCK_NAME = ".batfm-lock"
_WAIT_S = 7  # the loader workers of a killed run may keep its lock for five seconds
_LEASE_S = 60.0  # filelock refuses a lease of another length, so every release must keep this
_RENEWAL_S = 2.0
_POLL_S = 0.5
_KERNEL_ENOTSUPP = 524  # Cray's DVS returns it, and Python has no name for it
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, _KERNEL_ENOTSUPP)


@contextmanager
def sole_writer(folder: Path, output: Path | None = None, waits: bool = True) -> Iterator[None]:
    """Hold `folder` for a whole job, or refuse if another job does. Errors name the `output`."""
    try:
        lock = _acquire(folder, _WAIT_S if waits else 0)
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
    lock = _acquire(folder, math.inf)
    try:
        yield
    finally:
        lock.release()


def is_held(folder: Path) -> bool:
    """Answers at once, so a killed job's lease counts as held until it is due to expire."""
    path = folder / LOCK_NAME
    if not path.exists():
        return False
    try:
        if not _has_flock(folder):
            renewed = _renewal_time(path)
            return renewed is not None and time.time() - renewed < _LEASE_S
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
    except PermissionError:  # someone else's folder
        return False


def _acquire(folder: Path, wait_s: float) -> BaseFileLock:
    """Raises `Timeout` if a live job still holds the folder after `wait_s`."""
    folder.mkdir(parents=True, exist_ok=True)
    if not _has_flock(folder):
        return _acquire_lease(folder / LOCK_NAME, wait_s)
    lock = FileLock(folder / LOCK_NAME)
    lock.acquire(timeout=-1 if wait_s == math.inf else wait_s)
    return lock


def _has_flock(folder: Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder, prefix=LOCK_NAME) as probe:
            lock_descriptor(probe.fileno(), blocking=False)
    except OSError as error:
        if error.errno in _NO_FLOCK:
            return False
        error.filename = str(folder)  # and not the probe's random name
        raise
    return True


def _acquire_lease(path: Path, wait_s: float) -> SoftFileLease:
    """Watch a marker that is in the way until it expires, or a renewal shows a live holder."""
    lease = SoftFileLease(
        path, lease_duration=_LEASE_S, heartbeat_interval=_RENEWAL_S, on_compromise=_end_process
    )
    with suppress(Timeout):
        lease.acquire(timeout=0)
        return lease
    start = seen_at = time.monotonic()
    seen, has_said = _renewal_time(path), False
    while not _wins(lease):
        now, renewed = time.monotonic(), _renewal_time(path)
        if renewed != seen:
            if renewed is not None and now - start >= wait_s:
                raise Timeout(str(path))
            seen, seen_at = renewed, now
        elif now - seen_at > _LEASE_S:
            # filelock takes over only by an exchange of names, which NFS and Lustre lack, and
            # never an empty marker, which a crash can leave.
            path.unlink(missing_ok=True)
        elif now - seen_at > 3 * _RENEWAL_S and not has_said:
            say(f"{path} seems left by a killed job; waiting up to {_LEASE_S:.0f} s to be sure")
            has_said = True
    return lease


def _wins(lease: SoftFileLease) -> bool:
    """Two jobs may remove an expired marker at once, so that the slower removes the new one."""
    try:
        lease.acquire(timeout=_POLL_S)
    except Timeout:
        return False
    time.sleep(_POLL_S)
    if (owner := lease.owner) and owner.token == lease.token:
        return True
    lease.release()
    return False


def _renewal_time(path: Path) -> float | None:
    """Opening the file makes NFS ask its server, where `stat` could answer from a cache."""
    try:
        with open(path, "rb") as file:
            return os.fstat(file.fileno()).st_mtime
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise
        return None


def _end_process(loss: LeaseCompromise) -> None:
    """Another job may be writing by now, so this one must not even save or clean up."""
    print(
        f"Error: {loss.lock_file}: this job lost its lock ({loss.reason}), as after a pause of "
        f"over {_LEASE_S:.0f} s. Run it again, unless another job has taken its place",
        file=sys.stderr,
        flush=True,
    )
    os._exit(1)

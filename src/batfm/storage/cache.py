"""Results by key, in one SQLite file that may be deleted at will."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path

from platformdirs import user_cache_path

from batfm.progress import say

CACHE_VARIABLE = "BATFM_CACHE"
_USERS_ROWS = 500_000  # about 2.5 GB of embeddings
_FLUSH_EVERY_S = 2.0


def cache_key(*facts: object) -> bytes:
    return blake2b(ascii(facts).encode(), digest_size=16).digest()


class Cache:
    """Safe across threads and processes. If it fails, the job says so and goes on without it.

    Past `most_rows`, the oldest go. With no `path` it keeps nothing.
    """

    def __init__(self, path: Path | None, most_rows: int = 2**62) -> None:
        self._path, self._most_rows = path, most_rows
        self._lock, self._flushed = threading.RLock(), time.monotonic()
        self._pending: list[tuple[bytes, bytes]] = []
        self._database: sqlite3.Connection | None = None
        if path:
            with self._guarded():
                path.parent.mkdir(0o700, parents=True, exist_ok=True)  # rows may hold positions
                self._database = sqlite3.connect(path, 30, check_same_thread=False)
                self._database.execute("PRAGMA page_size = 32768")
                self._database.execute(
                    "CREATE TABLE IF NOT EXISTS results (key BLOB UNIQUE, value BLOB)"
                )

    @classmethod
    def of_user(cls, name: str) -> "Cache":
        folder = os.environ.get(CACHE_VARIABLE) or user_cache_path("batfm")
        return cls(None if folder == "off" else Path(folder, name), _USERS_ROWS)

    def get(self, key: bytes) -> bytes | None:
        with self._guarded():
            if self._database:
                query = "SELECT value FROM results WHERE key = ?"
                for (value,) in self._database.execute(query, [key]).fetchall():
                    return value
        return None

    def put(self, key: bytes, value: bytes) -> None:
        with self._lock:
            self._pending.append((key, value))
            if time.monotonic() - self._flushed > _FLUSH_EVERY_S:
                self.flush()

    def remembered(self, key: bytes, work: Callable[[], bytes]) -> bytes:
        if (value := self.get(key)) is None:
            self.put(key, value := work())
        return value

    def close(self) -> None:
        self.flush()
        with self._guarded():
            if self._database:
                self._database.close()
            self._database = None

    def flush(self) -> None:
        with self._guarded():
            rows, self._pending, self._flushed = self._pending, [], time.monotonic()
            if rows and (database := self._database):
                with database:
                    database.executemany("INSERT OR IGNORE INTO results VALUES (?, ?)", rows)
                    database.execute(
                        "DELETE FROM results WHERE rowid <= (SELECT max(rowid) FROM results) - ?",
                        [self._most_rows],
                    )

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (OSError, sqlite3.Error) as error:
                say(f"{self._path}: going on without this cache ({error})")
                self._database = None

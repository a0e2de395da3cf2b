"""The user's cache of embeddings: one SQLite file for all models, which may be deleted at will."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from batfm.progress import say

CACHE_VARIABLE = "BATFM_CACHE"
MAX_ROWS = 500_000  # about 2.5 GB; the oldest go first
_NAME = "embeddings-1.sqlite"
_FLUSH_EVERY_S = 2.0


class Cache:
    """Safe across threads and processes. If it fails, the job says so and goes on without it."""

    def __init__(self) -> None:
        self._lock, self._flushed = threading.Lock(), time.monotonic()
        self._pending: list[tuple[bytes, bytes]] = []
        self._database: sqlite3.Connection | None = None
        folder = os.environ.get(CACHE_VARIABLE) or user_cache_path("batfm")
        self._path = Path(folder, _NAME)
        if folder != "off":
            with self._guarded():
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)  # rows hold positions
                self._database = sqlite3.connect(self._path, 30, check_same_thread=False)
                self._database.execute("PRAGMA page_size = 32768")
                self._database.execute(
                    "CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, value BLOB)"
                )

    def get(self, key: bytes) -> bytes | None:
        with self._guarded():
            if self._database:
                query = "SELECT value FROM features WHERE key = ?"
                for (value,) in self._database.execute(query, [key]).fetchall():
                    return value
        return None

    def put(self, key: bytes, value: bytes) -> None:
        self._pending.append((key, value))
        if time.monotonic() - self._flushed > _FLUSH_EVERY_S:
            self._flush()

    def close(self) -> None:
        self._flush()
        with self._guarded():
            if self._database:
                self._database.close()
            self._database = None

    def _flush(self) -> None:
        rows, self._pending, self._flushed = self._pending, [], time.monotonic()
        with self._guarded():
            if rows and (database := self._database):
                with database:
                    database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)
                    database.execute(
                        "DELETE FROM features WHERE rowid <= (SELECT max(rowid) FROM features) - ?",
                        [MAX_ROWS],
                    )

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (OSError, sqlite3.Error) as error:
                say(f"{self._path}: going on without this cache ({error})")
                self._database = None

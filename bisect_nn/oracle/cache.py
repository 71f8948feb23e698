"""The run cache, which stores each run as it ends.

Searches are deterministic, so resuming only replays them over it.
"""

import contextlib
import json
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bisect_nn.errors import InputError, ToolchainError
from bisect_nn.failure import Observation
from bisect_nn.failure.events import parse_events

FORMAT = 1
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS runs (
    scope TEXT, candidate TEXT, trial TEXT, observation BLOB NOT NULL, PRIMARY KEY (scope, candidate, trial)
);
CREATE TABLE IF NOT EXISTS finished (scope TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
PRAGMA user_version = {FORMAT};
"""


class RunCache:
    """A `scope` stands for the toolchain, its version and its options. With no path, nothing outlives the process."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._lock = path, threading.Lock()
        self._made_now: set[tuple[str, str, str]] = set()
        with self._guarded():
            self._db = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
            # An exclusive lock lets the write-ahead log work without shared memory, and so on NFS.
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL;")
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise InputError(
                    f"{path} was written by a newer nnbisect. Upgrade, or choose another -o folder."
                )
            self._db.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")

    def get(self, scope: str, candidate: str, trial: str) -> Observation | None:
        query = "SELECT observation FROM runs WHERE scope = ? AND candidate = ? AND trial = ?"
        rows = self._execute(query, scope, candidate, trial)
        if not rows:
            return None
        stored = json.loads(zlib.decompress(rows[0][0]))
        return Observation(
            stored["status"], stored["log"], stored["seconds"], list(parse_events(stored["events"]))
        )

    def put(self, scope: str, candidate: str, trial: str, seen: Observation) -> None:
        listed = [event.to_json() for event in seen.events]
        stored = {"status": seen.status, "log": seen.log, "seconds": seen.seconds, "events": listed}
        packed = zlib.compress(json.dumps(stored).encode(), 1)
        self._execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", scope, candidate, trial, packed)
        self._made_now.add((scope, candidate, trial))

    def is_from_this_start(self, scope: str, candidate: str, trial: str) -> bool:
        return (scope, candidate, trial) in self._made_now

    def remember(self, fact: str, value: int) -> None:
        self._execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", fact, value)

    def recall(self, fact: str) -> int | None:
        return next(
            (int(value) for (value,) in self._execute("SELECT value FROM facts WHERE name = ?", fact)), None
        )

    def times_finished(self, scope: str) -> int:
        return int(self._execute("SELECT COUNT(*) FROM finished WHERE scope = ?", scope)[0][0])

    def mark_finished(self, scope: str) -> None:
        self._execute("INSERT INTO finished VALUES (?)", scope)

    def forget(self, scope: str) -> None:
        self._execute("DELETE FROM runs WHERE scope = ?", scope)

    def forget_earlier_starts(self, scope: str) -> None:
        for key in self._execute("SELECT scope, candidate, trial FROM runs WHERE scope = ?", scope):
            if key not in self._made_now:
                self._execute("DELETE FROM runs WHERE scope = ? AND candidate = ? AND trial = ?", *key)

    def close(self) -> None:
        with contextlib.suppress(sqlite3.Error):
            self._db.close()

    def _execute(self, query: str, *values: object) -> list[Any]:
        with self._guarded():
            return self._db.execute(query, values).fetchall()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.OperationalError as error:
            raise ToolchainError(
                f"cannot use the run cache {self._path}: {error}. If the disk is full, free some space; "
                "the same command then goes on where it stopped."
            ) from None
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"the run cache {self._path} is damaged ({error}). Delete it to start afresh."
            ) from None

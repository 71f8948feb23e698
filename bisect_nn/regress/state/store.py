"""The SQLite file that holds the baseline, the history and the corpus. Only the client opens it."""

import contextlib
import dataclasses
import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from bisect_nn.errors import InputError, ToolchainError
from bisect_nn.regress.state.baseline import Baseline, State
from bisect_nn.regress.state.cause import Cause
from bisect_nn.regress.state.record import Attempts, RunRecord
from bisect_nn.toolchain.config import Config

FILE = "results.sqlite"
FORMAT = 2

Key = tuple[str, str]
"""A model's content and a toolchain's name."""

# Each script brings a store from the format before it to its own, and a new store goes through them all.
_FORMAT_1 = """
CREATE TABLE nights (id INTEGER PRIMARY KEY, started TEXT NOT NULL, finished TEXT);
CREATE TABLE toolchains (
    night INTEGER, name TEXT, version TEXT, config TEXT, PRIMARY KEY (night, name));
CREATE TABLE results (
    night INTEGER, model TEXT, toolchain TEXT, name TEXT, version TEXT, state TEXT, summary TEXT,
    PRIMARY KEY (night, toolchain, name));
CREATE INDEX results_by_cell ON results (model, toolchain, night);
CREATE TABLE standings (
    model TEXT, toolchain TEXT, accepted TEXT, last TEXT, good INTEGER, PRIMARY KEY (model, toolchain));
CREATE TABLE unfinished (
    model TEXT, toolchain TEXT, stamp TEXT, attempts TEXT, PRIMARY KEY (model, toolchain));
CREATE TABLE causes (id TEXT PRIMARY KEY, cause TEXT);
CREATE TABLE members (model TEXT, toolchain TEXT, cause TEXT, PRIMARY KEY (model, toolchain));
"""
_FORMAT_2 = """
ALTER TABLE results ADD COLUMN offloaded INTEGER;
ALTER TABLE results ADD COLUMN total INTEGER;
ALTER TABLE results ADD COLUMN partitions INTEGER;
ALTER TABLE results ADD COLUMN sqnr_db REAL;
ALTER TABLE results ADD COLUMN cosine REAL;
CREATE INDEX results_by_name ON results (name, toolchain, night);
"""
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)


@dataclass(frozen=True)
class CellResult:
    """One cell at the end of a night."""

    key: Key
    name: str
    state: State
    record: RunRecord
    attempts: Attempts
    baseline: Baseline
    before: Baseline


@dataclass(frozen=True)
class Measures:
    """What is followed from night to night. Each is None where the run did not give it."""

    offloaded: int | None = None
    total: int | None = None
    partitions: int | None = None
    sqnr_db: float | None = None
    """That of the output that is furthest off, as is the cosine."""
    cosine: float | None = None

    @classmethod
    def of(cls, record: RunRecord) -> "Measures":
        placed, worst = record.placement, record.worst_accuracy
        counts = cls(placed.nodes, placed.total, placed.partitions) if placed else cls()
        return dataclasses.replace(counts, sqnr_db=worst.sqnr_db, cosine=worst.cosine) if worst else counts


@dataclass(frozen=True)
class Past:
    night: int
    state: State
    version: str
    measures: Measures = Measures()


@contextlib.contextmanager
def open_store(folder: Path) -> Iterator["Store"]:
    """Open the store. The caller must hold the output folder's lock."""
    path = folder / FILE
    try:
        with contextlib.closing(sqlite3.connect(path)) as database:
            found = database.execute("PRAGMA user_version").fetchone()[0]
            if found > FORMAT:
                raise InputError(f"{path} has format {found}, from a newer nnbisect. Upgrade to open it.")
            # With an exclusive lock, the write-ahead log needs no shared memory, which network file systems
            # lack.
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            )
            if found < FORMAT:
                steps = "".join(_MIGRATIONS[found:])
                database.executescript(f"BEGIN; {steps} PRAGMA user_version = {FORMAT}; COMMIT;")
            yield Store(database)
            # This leaves a single file, which anyone can copy or read.
            database.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.OperationalError as error:
        raise ToolchainError(
            f"cannot use {path}: {error}. When that is mended, run again to go on."
        ) from None
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path} is damaged ({error}). Restore it, or remove it for a new baseline."
        ) from None


class Store:
    """Baselines change only in `finish`, in one transaction, so a killed run leaves them as they were."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database
        with database:
            row = database.execute("SELECT id FROM nights WHERE finished IS NULL").fetchone()
            row = row or [database.execute("INSERT INTO nights (started) VALUES (?)", [now()]).lastrowid]
        self.night: int = row[0]

    def has_baseline(self, toolchain: str) -> bool:
        return self._one("SELECT 1 FROM standings WHERE toolchain = ?", toolchain) is not None

    def baseline(self, key: Key) -> Baseline:
        row = self._one("SELECT accepted, last, good FROM standings WHERE model = ? AND toolchain = ?", *key)
        return (
            Baseline(_record(json.loads(row[0])), _record(json.loads(row[1])), row[2]) if row else Baseline()
        )

    def key_last_named(self, name: str, toolchain: str) -> Key | None:
        """The key of the model that had this name when the name last got a verdict."""
        row = self._one(
            "SELECT model FROM results JOIN standings USING (model, toolchain) "
            "WHERE toolchain = ? AND name = ? ORDER BY night DESC",
            toolchain,
            name,
        )
        return (row[0], toolchain) if row else None

    def resumed(self, key: Key, stamp: str) -> Attempts | None:
        row = self._one(
            "SELECT attempts FROM unfinished WHERE model = ? AND toolchain = ? AND stamp = ?", *key, stamp
        )
        return tuple(map(RunRecord.from_json, json.loads(row[0]))) if row else None

    def keep(self, key: Key, stamp: str, attempts: Attempts) -> None:
        text = json.dumps([attempt.to_json() for attempt in attempts])
        with self._db:
            self._db.execute("REPLACE INTO unfinished VALUES (?, ?, ?, ?)", (*key, stamp, text))

    def toolchain_on(self, night: int, name: str) -> tuple[str, Config] | None:
        row = self._one("SELECT version, config FROM toolchains WHERE night = ? AND name = ?", night, name)
        if row is None:
            return None
        table = json.loads(row[1])
        return row[0], Config(**{**table, "devices": tuple(table["devices"])})

    def causes(self) -> list[Cause]:
        tables = [json.loads(text) for (text,) in self._db.execute("SELECT cause FROM causes ORDER BY id")]
        return [
            Cause(**{**t, "failure": _record(t["failure"]), "replay": _record(t["replay"])}) for t in tables
        ]

    def save_cause(self, cause: Cause) -> None:
        with self._db:
            self._put_cause(cause)

    def member_of(self, key: Key) -> str | None:
        row = self._one("SELECT cause FROM members WHERE model = ? AND toolchain = ?", *key)
        return row[0] if row else None

    def save_member(self, key: Key, cause: str) -> None:
        with self._db:
            self._db.execute("REPLACE INTO members VALUES (?, ?, ?)", (*key, cause))

    def nights(self, count: int) -> list[tuple[int, str, dict[str, str], dict[State, int]]]:
        """The last finished nights, oldest first.

        Each has its number, date, versions and count of cells in each state.
        """
        rows = self._db.execute(
            "SELECT id, finished FROM nights WHERE finished IS NOT NULL ORDER BY id DESC LIMIT ?", [count]
        ).fetchall()
        versions = "SELECT name, version FROM toolchains WHERE night = ?"
        states = "SELECT state, count(*) FROM results WHERE night = ? GROUP BY state"
        return [
            (
                night,
                date,
                dict(self._db.execute(versions, [night])),
                {State(state): cells for state, cells in self._db.execute(states, [night])},
            )
            for night, date in reversed(rows)
        ]

    def history(self, key: Key, name: str, count: int) -> list[Past]:
        """The last nights of the model with this name, or on a night that had none, of the one with this content."""
        query = (
            "SELECT night, state, version, offloaded, total, partitions, sqnr_db, cosine FROM results "
            "WHERE {} = ? AND toolchain = ? GROUP BY night ORDER BY night DESC LIMIT ?"
        )
        nights = {
            night: Past(night, State(state), version, Measures(*measures))
            for column, value in (("model", key[0]), ("name", name))
            for night, state, version, *measures in self._db.execute(
                query.format(column), (value, key[1], count)
            )
        }
        return [nights[night] for night in sorted(nights)[-count:]]

    def finish(
        self,
        results: Sequence[CellResult],
        toolchains: Mapping[str, tuple[str, Config]],
        causes: Sequence[Cause],
    ) -> None:
        with self._db as db:
            for name, (version, config) in toolchains.items():
                row = self.night, name, _text(version), json.dumps(dataclasses.asdict(config))
                db.execute("REPLACE INTO toolchains VALUES (?, ?, ?, ?)", row)
            for result in results:
                record, baseline = result.record, result.baseline
                facts = result.name, _text(record.version), result.state.value, _text(record.summary)
                values = self.night, *result.key, *facts, *dataclasses.astuple(Measures.of(record))
                db.execute(f"REPLACE INTO results VALUES ({', '.join('?' * len(values))})", values)
                if baseline.last:
                    records = [json.dumps(v and v.to_json()) for v in (baseline.accepted, baseline.last)]
                    db.execute(
                        "REPLACE INTO standings VALUES (?, ?, ?, ?, ?)",
                        (*result.key, *records, baseline.good),
                    )
            for cause in causes:
                self._put_cause(cause)
            db.execute("DELETE FROM unfinished")
            db.execute("UPDATE nights SET finished = ? WHERE id = ?", (now(), self.night))

    def _put_cause(self, cause: Cause) -> None:
        self._db.execute(
            "REPLACE INTO causes VALUES (?, ?)", (cause.id, json.dumps(dataclasses.asdict(cause)))
        )

    def _one(self, query: str, *values: object) -> Any:
        return self._db.execute(f"{query} LIMIT 1", values).fetchone()


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def _record(table: Mapping[str, Any] | None) -> RunRecord | None:
    return RunRecord.from_json(table) if table else None


def _text(text: str) -> str:
    """SQLite refuses the surrogates that stand for a path's stray bytes."""
    return text.encode(errors="backslashreplace").decode()

"""Lists and reads the runs in MLflow's SQLite database, without ever writing to it.

Each run is a log of its own, so one that has ended stays cached while others are logged. MLflow
only appends to its table of metrics. So the number of a run's last row does what a file's size
does: reading stops there, and goes on from there later.

MLflow cannot commit while a query runs, so each query here covers one run, or a part of one.
"""

import contextlib
import math
import os
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from plotcast.importers.logs import DatabaseRun, Log, LogError, head_of

MetricRow = tuple[int, str, int, float, int, int]
"""A row's number, name, step and value, whether that is NaN, and its Unix milliseconds."""

_LOCKED_SECONDS = 20.0  # MLflow itself waits as long.
_ROWS_PER_QUERY = 20_000
_WRITE_AHEAD_VERSIONS = b"\2\2"  # at byte 18 of the header
_RUNS = """
    SELECT run_uuid, experiments.name, runs.name, status, start_time
    FROM runs JOIN experiments USING (experiment_id)
    WHERE runs.lifecycle_stage IS NOT 'deleted' AND experiments.lifecycle_stage IS NOT 'deleted'
    ORDER BY start_time, run_uuid
"""
_PARAMS = "SELECT key, value FROM params WHERE run_uuid = ? ORDER BY key"
_NAME_TAG = "SELECT value FROM tags WHERE run_uuid = ? AND key = 'mlflow.runName'"
_LAST_ROW = "SELECT rowid, timestamp FROM metrics WHERE run_uuid = ? ORDER BY rowid DESC LIMIT 1"
_ROWS = f"""
    SELECT rowid, CAST(key AS TEXT), step, value, is_nan, timestamp FROM metrics
    WHERE run_uuid = ? AND rowid > ? AND rowid <= ? ORDER BY rowid LIMIT {_ROWS_PER_QUERY}
"""


def runs_in(path: str) -> list[Log]:
    """Returns a log for each run that is not deleted. Raises LogError."""
    with _opened(path) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchall():
            return []  # MLflow may be about to make its tables.
        return [_log_of(database, path, *run) for run in database.execute(_RUNS).fetchall()]


def metric_rows(run: DatabaseRun, after: int = 0) -> Iterator[list[MetricRow]]:
    """Yields the run's rows in batches, in the order in which they were logged. Raises LogError."""
    with _opened(run.path) as database:
        while rows := database.execute(_ROWS, (run.id, after, run.last_row)).fetchall():
            yield rows
            after = rows[-1][0]


def value_of(stored: float, is_nan: int) -> float:
    """MLflow stores a NaN as a flag, and an infinity as the largest number of its sign."""
    if is_nan:
        return math.nan
    return stored * math.inf if abs(stored) == sys.float_info.max else stored


def _log_of(
    database: sqlite3.Connection,
    path: str,
    run_id: Any,
    experiment: Any,
    name: Any,
    status: Any,
    started: Any,
) -> Log:
    params = database.execute(_PARAMS, (run_id,)).fetchall()
    # Old versions keep a run's name only in a tag.
    (name,) = database.execute(_NAME_TAG, (run_id,)).fetchone() or (name,)
    last_row, logged = database.execute(_LAST_ROW, (run_id,)).fetchone() or (0, started)
    run = DatabaseRun(
        path=path,
        id=str(run_id),
        last_row=last_row,
        started=_seconds(started),
        logged=_seconds(logged),
        status=str(status),
        params=tuple((str(key), str(text)) for key, text in params),
    )
    place = f"{os.path.realpath(path)}#{quote(run.id, safe='')}"
    return Log("mlflow", f"{experiment}/{name or run_id}", place, (), (), "mlflow", run)


def _seconds(milliseconds: Any) -> float:
    return milliseconds / 1000 if isinstance(milliseconds, int) else 0.0


@contextlib.contextmanager
def _opened(path: str) -> Iterator[sqlite3.Connection]:
    real = os.path.realpath(path)
    # A database in write-ahead mode that nobody has open has no other file beside it. Even to read
    # it, SQLite would make two. That fails in a read-only folder, and elsewhere leaves them behind.
    is_alone = not any(os.path.exists(real + suffix) for suffix in ("-wal", "-journal"))
    is_at_rest = is_alone and head_of(real)[18:20] == _WRITE_AHEAD_VERSIONS
    address = f"{Path(real).as_uri()}?mode=ro&immutable={is_at_rest:d}"
    try:
        database = sqlite3.connect(address, timeout=_LOCKED_SECONDS, uri=True)
        with contextlib.closing(database):
            database.text_factory = lambda text: text.decode(errors="replace")
            yield database
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote damage.
        raise LogError(f"cannot be read as MLflow's database ({error}); {_remedy(real)}") from None


def _remedy(path: str) -> str:
    if not os.access(path, os.R_OK):
        return "make it readable"
    if os.path.exists(f"{path}-journal"):
        return "a write to it is unfinished, so wait for that, or open it once with MLflow"
    return "check that MLflow can open it"

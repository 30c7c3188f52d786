"""Finds the logs that a path stands for, and names their runs."""

import contextlib
import functools
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from plotcast.importers.logs import (
    HEAD_BYTES,
    Format,
    Log,
    LogError,
    LogFile,
    existing,
    head_of,
    in_head,
)
from plotcast.importers.mlflow_runs.database import runs_in
from plotcast.importers.tool_folders import Folder, richer_than_events, richer_than_tables
from plotcast.importers.wandb_runs.folders import RunFinder, run_id_of
from plotcast.recordings.chunks import SIGNATURE, SUFFIX
from plotcast.recordings.read.finding import DEEPEST, Report, folders_under, ignore
from plotcast.support import notices

# These are the reasons for which a file is passed over.
BESIDE_RECORDINGS = "there are recordings too; to read such a log, name it"
_BESIDE_RICHER = "each folder gives only its richest log; to read another, name it"
_NO_STEP = "a table needs a column such as `step`; add one, or name the file to count its rows"
_OWN_EXPORT = "an export repeats the recordings that it was made from; to read it, name it"

_MOST_NAMED = 5

_FORMATS: dict[str, Format] = {".csv": "csv", ".tsv": "csv", ".jsonl": "json", ".ndjson": "json"}
_ONLY_IF_NAMED = (".json", ".log", ".txt")
_DATABASES = (".db", ".sqlite", ".sqlite3")
# A run in MLflow's database keeps the files that it logged in such a folder.
_ARTIFACTS = re.compile(r"(?:mlruns|mlartifacts)/\d+/[0-9a-f]{32}/artifacts$")
_NAMED_FOR_FOLDER = ("metrics", "trainer_state")
# A tool writes the same values into each of these, so only one of them is read.
_CHOICES = ("result.json", "progress.csv", "progress.json")
# No other table in a folder of these tools is a run.
_ALL_IN_ONE = ("mlflow", "ray")
_EXPORT_HEADER = rb"\A\W*run,worker,name,step,time,value\r?$"
_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")


class PassedOver:
    """The files in a directory that may hold a run's values but are not read, and why."""

    def __init__(self) -> None:
        self._paths: dict[str, list[str]] = {}  # by reason

    def __bool__(self) -> bool:
        return bool(self._paths)

    def add(self, reason: str, paths: Iterable[str]) -> None:
        for path in paths:
            self._paths.setdefault(reason, []).append(path)

    def messages(self) -> list[str]:
        """Returns one message for each reason, since a data set may have thousands of tables."""
        found = []
        for reason, paths in self._paths.items():
            more = f" and {len(paths) - _MOST_NAMED:,} more" if paths[_MOST_NAMED:] else ""
            named = f"{', '.join(paths[:_MOST_NAMED])}{more}"
            found.append(notices.printable(f"passed over {named}: {reason}"))
        return found


def has_log_name(path: str) -> bool:
    return _is_events(path) or path.lower().endswith(
        (*_FORMATS, *_ONLY_IF_NAMED, *_DATABASES, ".wandb")
    )


def log_in_file(path: str) -> Log | None:
    """Returns the log in a file that the user has named, or None if it can only be a recording.

    A database gives one log that stands for all of its runs; see `each_run`.
    """
    if path.lower().endswith(SUFFIX) or not os.path.isfile(path):
        return None
    if _suffix(path) in _DATABASES:
        return _database(path)
    if _suffix(path) == ".wandb":
        return Log("wandb", run_id_of(path) or "run", path, (LogFile.at(path),))
    head = head_of(path)
    if head.startswith(SIGNATURE):
        return None
    folder, name = os.path.split(os.path.abspath(path))
    file = LogFile.at(path)
    beside = Folder.of(
        folder, "", [sibling for _, paths in folders_under(folder, 0) for sibling in paths]
    )
    if _is_events(path) or b"brain.Event:" in head[:64]:
        return Log("events", os.path.basename(folder) or "events", path, (file,), beside.configs)
    is_text = head.startswith(_BYTE_ORDER_MARKS) or b"\0" not in head
    if not (is_text or _suffix(path) in _FORMATS) or not (head or has_log_name(path)):
        return None
    is_json = head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"["))
    stem = os.path.splitext(name)[0]
    run = os.path.basename(folder) if stem.lower() in _NAMED_FOR_FOLDER else stem
    kind = _FORMATS.get(_suffix(path), "json" if is_json else "csv")
    log = Log(kind, run or stem, path, (file,), beside.configs)
    # A file of a tool's is read as it is in that tool's folder, but alone.
    others = (*_CHOICES, *(n for n in beside.files if n.endswith("monitor.csv")))
    alone = {n: p for n, p in beside.files.items() if n not in others or n == name.lower()}
    with contextlib.suppress(OSError):
        only = beside._replace(files=alone)
        found = richer_than_events(only) or richer_than_tables(only)
        for whole in found.logs if found else ():
            if own := [f for f in whole.files if f.path == os.path.abspath(path)]:
                files = (file._replace(series=own[0].series),)
                return log._replace(files=files, descriptions=whole.descriptions, tool=whole.tool)
    return log


def each_run(log: Log) -> list[Log]:
    """Returns a log for each run of a database. Any other log is returned as it is.

    So is a database that cannot be read, so that its conversion reports why.
    """
    with contextlib.suppress(LogError):
        return runs_in(log.place) if log.format == "mlflow" else [log]
    return [log]


def _database(path: str) -> Log:
    return Log("mlflow", os.path.basename(path), path, (), tool="mlflow")


def logs_at(path: str) -> list[Log]:
    """Returns the logs in a file or under a directory, and none if the path does not exist."""
    with contextlib.suppress(FileNotFoundError):
        return each_run(log) if (log := log_in_file(path)) else list(logs_under(path))
    return []


def logs_under(
    root: str, depth: int = DEEPEST, report: Report = ignore, passed_over: PassedOver | None = None
) -> Iterator[Log]:
    """Yields the logs in a directory and below it.

    A job may log in several ways at once, and must still be one run. So each folder gives only its
    richest log. In order, those are recordings, the folders of `richer_than_events`, event files,
    the folders of `richer_than_tables`, and plain tables. The others are added to `passed_over`.
    """
    passed_over = PassedOver() if passed_over is None else passed_over
    own_name = os.path.basename(os.path.abspath(root)) or "run"
    listed = dict(folders_under(root, depth, report))
    recorded = {path for path, paths in listed.items() if any(map(_is_recording, paths))}
    others = {path: [p for p in paths if not _is_recording(p)] for path, paths in listed.items()}
    events = {path: existing(filter(_is_events, paths)) for path, paths in others.items()}
    with_events = sorted(path for path, files in events.items() if files)
    trees: set[str] = set()  # folders that are part of a run, with all below them
    taken: set[str] = set()  # folders whose event files belong to a run further up
    wandb_runs = RunFinder()
    for path, paths in others.items():
        is_artifacts = path != root and _ARTIFACTS.search(path)
        if path in trees or os.path.dirname(path) in trees or is_artifacts:
            trees.add(path)
            continue
        for database in filter(_is_mlflow_database, paths):
            yield from each_run(_database(database))
        if of_wandb := list(filter(run_id_of, paths)):
            yield from filter(None, map(wandb_runs.log_of, of_wandb))
            # W&B's own folder also has the files that the run saved, and links to its other logs.
            trees.add(os.path.join(path, "files"))
        own, tables = events[path], [file for file in paths if _suffix(file) in _FORMATS]
        if path in taken:
            continue
        place = os.path.relpath(path, root)
        folder = Folder.of(path, own_name if place == "." else place, paths)
        folder = folder._replace(is_named=place == ".")
        if path in recorded:
            found = richer_than_events(folder) or richer_than_tables(folder)
            of_tool = [file.path for log in found.logs for file in log.files] if found else []
            beside = dict.fromkeys([*of_tool, *(file.path for file in own), *tables])
            passed_over.add(_BESIDE_RICHER, beside)
            continue
        if found := richer_than_events(folder) or (None if own else richer_than_tables(folder)):
            trees.update(tree.rstrip(os.sep) for tree in found.below)
            yield from found.logs
            if not found.logs or found.logs[0].tool in _ALL_IN_ONE:
                continue
            used = {file.path for log in found.logs for file in log.files}
            tables = [file for file in tables if file not in used]
        elif own:
            below = {child: events[child] for child in _below(path, with_events)}
            yield from _event_log(folder, own, below, taken)
        if own:
            passed_over.add(_BESIDE_RICHER, [*(file.path for file in own if found), *tables])
            continue
        for file in existing(tables):
            if recorded and in_head(file, _EXPORT_HEADER):
                passed_over.add(_OWN_EXPORT, [file.path])
            elif _is_metric_table(file):
                yield _table_log(folder, place, file)
            elif file.size:
                passed_over.add(_NO_STEP, [file.path])


def _below(path: str, in_order: list[str]) -> list[str]:
    """Returns those of the sorted paths that lie below `path`."""
    start = os.path.join(path, "")
    return in_order[bisect_right(in_order, start) : bisect_right(in_order, f"{start}\U0010ffff")]


def _event_log(
    folder: Folder, own: list[LogFile], below: dict[str, list[LogFile]], taken: set[str]
) -> Iterator[Log]:
    """Yields the log of a folder's event files, and adds the subfolders in that log to `taken`."""
    parts: dict[str, list[LogFile]] = {}
    if below:
        with contextlib.suppress(ImportError):  # the conversion will name what is missing
            from plotcast.importers.event_files import ownership  # slow to import

            parts = ownership.adopted_folders(folder.path, own, below)
            if not parts and all(map(ownership.has_only_version, own)):
                return
    taken.update(parts)
    files = (*own, *(file for adopted in parts.values() for file in adopted))
    yield Log("events", folder.run, folder.path, files, folder.configs)


def _table_log(folder: Folder, place: str, file: LogFile) -> Log:
    stem = os.path.splitext(os.path.basename(file.path))[0]
    own = os.path.normpath(os.path.join(place, stem))
    name = folder.run if stem.lower() in _NAMED_FOR_FOLDER else own
    return Log(_FORMATS[_suffix(file.path)], name, file.path, (file,), folder.configs)


def distinct_names(logs: list[Log]) -> dict[Log, str]:
    """Returns a run name for each log. Equal names get enough of their path to differ: `a/run1`."""
    by_name: dict[str, list[Log]] = {}
    for log in logs:
        by_name.setdefault(log.run, []).append(log)
    names: dict[Log, str] = {}
    for run, alike in by_name.items():
        if alike[0].tool == "mlflow":  # its folders are named for ids, which say nothing
            names |= dict.fromkeys(alike, run)
            continue
        parents = {log: _folders_above(log) for log in alike}
        count, most = len(set(parents.values())), max(map(len, parents.values()))
        depths = (d for d in range(most + 1) if len({p[:d] for p in parents.values()}) == count)
        depth = next(depths)
        names |= {log: "/".join([*reversed(parents[log][:depth]), run]) for log in alike}
    return names


def _folders_above(log: Log) -> tuple[str, ...]:
    """Returns the folders above a log that are not yet part of its name, the nearest first."""
    named_for_file = os.path.splitext(os.path.abspath(log.place))[0]
    path = named_for_file if named_for_file.endswith(os.sep + log.run) else log.directory
    return tuple(reversed(path.removesuffix(os.sep + log.run).split(os.sep)))


@functools.lru_cache(maxsize=1 << 16)  # A viewer lists the same files again and again.
def _is_metric_table(file: LogFile) -> bool:
    """Tells from its first rows whether a file that the search found has a column of steps."""
    # These are slow to import.
    from plotcast.importers.metric_logs import columns, csv_rows, json_rows, sheets

    if not os.access(path := file.path, os.R_OK):
        return True  # Converting it will then report the error.
    with contextlib.suppress(LogError):
        head = head_of(path)
        if len(head) == HEAD_BYTES and not head.startswith(_BYTE_ORDER_MARKS):
            head = head.rpartition(b"\n")[0]
        text, is_json = sheets.to_text(head), _FORMATS[_suffix(path)] == "json"
        sheet = json_rows.read_json(text, lambda _: None) if is_json else csv_rows.read_csv(text)
        return any(columns.find_roles(row).step for _, row in sheet.rows())
    # A broken file with such a name was surely meant as a log, so its error should be reported.
    return os.path.basename(path).lower().startswith(_NAMED_FOR_FOLDER)


def _is_recording(path: str) -> bool:
    return path.lower().endswith(SUFFIX)


def _is_mlflow_database(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name.startswith(("mlflow", "mlruns")) and name.endswith(_DATABASES)


def _is_events(path: str) -> bool:
    name = os.path.basename(path)
    return "tfevents" in name and not name.endswith((".profile-empty", ".sagemaker-uploaded"))


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()

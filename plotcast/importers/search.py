"""Finds the logs that a path stands for, and names their runs."""

import contextlib
import os
from collections.abc import Iterator

from plotcast.importers.logs import Format, Log, LogError, LogFile
from plotcast.recordings.chunks import SIGNATURE, SUFFIX
from plotcast.recordings.read.finding import DEEPEST, Report, folders_under, ignore

_FORMATS: dict[str, Format] = {".csv": "csv", ".tsv": "csv", ".jsonl": "json", ".ndjson": "json"}
_ONLY_IF_NAMED = (".json", ".log", ".txt")
_NAMED_FOR_FOLDER = ("metrics", "trainer_state")
_HEAD_BYTES = 1 << 16
_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")


def has_log_name(path: str) -> bool:
    return _is_events(path) or path.lower().endswith((*_FORMATS, *_ONLY_IF_NAMED))


def log_in_file(path: str) -> Log | None:
    """Of a file that was named. None if it can only be a recording."""
    if path.lower().endswith(SUFFIX) or not os.path.isfile(path):
        return None
    head = _head(path)
    if head.startswith(SIGNATURE):
        return None
    folder, name = os.path.split(os.path.abspath(path))
    file = LogFile(path, os.path.getsize(path))
    if _is_events(path) or b"brain.Event:" in head[:64]:
        return Log("events", os.path.basename(folder) or "events", (file,))
    is_text = head.startswith(_BYTE_ORDER_MARKS) or b"\0" not in head
    if not (is_text or _suffix(path) in _FORMATS) or not (head or has_log_name(path)):
        return None
    is_json = head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"["))
    stem = os.path.splitext(name)[0]
    run = os.path.basename(folder) if stem.lower() in _NAMED_FOR_FOLDER else stem
    return Log(_FORMATS.get(_suffix(path), "json" if is_json else "csv"), run or stem, (file,))


def logs_under(root: str, depth: int = DEEPEST, report: Report = ignore) -> Iterator[Log]:
    """A job may log in several ways at once, so each folder gives only its richest: recordings,
    else event files, else the tables that have a step column.
    """
    own_name = os.path.basename(os.path.abspath(root)) or "run"
    for folder, paths in folders_under(root, depth, report):
        if any(path.lower().endswith(SUFFIX) for path in paths):
            continue
        place = os.path.relpath(folder, root)
        run = own_name if place == "." else place
        with contextlib.suppress(FileNotFoundError):
            if events := [LogFile(p, os.path.getsize(p)) for p in paths if _is_events(p)]:
                yield Log("events", run, tuple(events))
                continue
            for path in filter(_is_metric_table, paths):
                stem = os.path.splitext(os.path.basename(path))[0]
                own = os.path.normpath(os.path.join(place, stem))
                name = run if stem.lower() in _NAMED_FOR_FOLDER else own
                yield Log(_FORMATS[_suffix(path)], name, (LogFile(path, os.path.getsize(path)),))


def distinct_names(logs: list[Log]) -> dict[Log, str]:
    """Logs of one name in several places each get enough of their path: `a/run1` and `b/run1`."""
    by_name: dict[str, list[Log]] = {}
    for log in logs:
        by_name.setdefault(log.run, []).append(log)
    names: dict[Log, str] = {}
    for run, alike in by_name.items():
        parents = {log: _folders_above(log) for log in alike}
        count, most = len(set(parents.values())), max(map(len, parents.values()))
        depths = (d for d in range(most + 1) if len({p[:d] for p in parents.values()}) == count)
        depth = next(depths)
        names |= {log: "/".join([*reversed(parents[log][:depth]), run]) for log in alike}
    return names


def _folders_above(log: Log) -> tuple[str, ...]:
    """Those that its name does not have, the nearest first."""
    named_for_file = os.path.splitext(os.path.abspath(log.files[0].path))[0]
    path = named_for_file if named_for_file.endswith(os.sep + log.run) else log.directory
    return tuple(reversed(path.removesuffix(os.sep + log.run).split(os.sep)))


def _is_metric_table(path: str) -> bool:
    if _suffix(path) not in _FORMATS:
        return False
    from plotcast.importers.metric_logs import columns, sheets  # slow to import

    if not os.access(path, os.R_OK):
        return True  # to say so
    with contextlib.suppress(LogError):
        head = _head(path)
        if len(head) == _HEAD_BYTES and not head.startswith(_BYTE_ORDER_MARKS):
            head = head.rpartition(b"\n")[0]
        text, is_json = sheets.to_text(head), _FORMATS[_suffix(path)] == "json"
        sheet = sheets.read_json(text, lambda _: None) if is_json else sheets.read_csv(text)
        return any(columns.find_roles(row).step for _, row in sheet.rows())
    return os.path.basename(path).lower().startswith(_NAMED_FOR_FOLDER)  # to say what is wrong


def _is_events(path: str) -> bool:
    name = os.path.basename(path)
    return "tfevents" in name and not name.endswith((".profile-empty", ".sagemaker-uploaded"))


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _head(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(_HEAD_BYTES)
    return b""

"""Keeps converted logs, so that each is converted only once.

An entry is a directory of recordings, named for a hash of everything that decides its content. So
an entry is never out of date: a log that changes gets another. It is filled under a draft's name
and then renamed, so that several processes can share the cache without a lock. Its manifest has a
checksum of each file, and an entry that does not match is converted again.
"""

import atexit
import contextlib
import functools
import hashlib
import os
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from plotcast.errors import PlotcastError
from plotcast.importers.logs import Log, Note
from plotcast.importers.mlflow_runs.database import metric_rows
from plotcast.limits import MIB
from plotcast.recordings import chunks
from plotcast.support import environment, notices
from plotcast.support.paths import absolute_path
from plotcast.version import __version__

# Raise this whenever a converter's result changes, so that older entries are not used.
_CONVERSION = 8
_DEFAULT_BYTES = 2048 * MIB
_MANIFEST = "manifest.json"
# Only directories with such names are ours to remove.
_ENTRY = re.compile(r"[0-9a-f]{64}(?P<draft>\.\w+)?")
_ABANDONED_SECONDS = 24 * 3600

# These entries must outlive any trimming, since frames are read from them until this process ends.
_in_use: set[str] = set()


class _Manifest(msgspec.Struct):
    key: str
    checksums: dict[str, int]
    notes: list[Note]


class CachedLog(NamedTuple):
    directory: str
    notes: list[Note]


def key_of(log: Log) -> str:
    """Returns a hash of the log's paths and content, and of the versions that convert it.

    Raises OSError and LogError.
    """
    options = (_CONVERSION, __version__, chunks.VERSION, log.format, log.tool, log.run)
    every = (*log.files, *log.descriptions)
    files = [(os.path.realpath(file.path), file.size, file.series) for file in every]
    digest = hashlib.sha256(ascii((options, os.path.realpath(log.place), files)).encode())
    for file in every:
        for block in _blocks(file.path, file.size):
            digest.update(block)
    if run := log.in_database:  # Only its own rows count, so other runs may change meanwhile.
        digest.update(ascii((run.started, run.status, run.params)).encode())
        for rows in metric_rows(run):
            digest.update(msgspec.msgpack.encode(rows))
    return digest.hexdigest()


class ImportCache:
    """The cache's directory, with the cap on its size."""

    def __init__(self) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        place = environment.text("cache_dir") or os.path.join(home, "plotcast")
        try:
            self._directory = os.path.join(absolute_path(place, "PLOTCAST_CACHE_DIR"), "imports")
        except PlotcastError:
            self._directory = _stopgap(place, "there is no home directory")
        setting = environment.text("cache_bytes") or str(_DEFAULT_BYTES)
        try:
            self._most_bytes = int(float(setting))
        except (ValueError, OverflowError):
            raise ValueError(f"PLOTCAST_CACHE_BYTES must be like 2e9, not {setting!r}") from None

    def fetch(self, key: str, convert: Callable[[str], list[Note]]) -> CachedLog:
        """Returns the entry for `key`. A missing one is filled by `convert`, which gives notes."""
        place = os.path.join(self._directory, key)
        _in_use.add(place)
        if (notes := _notes_if_sound(place, key)) is not None:
            with contextlib.suppress(OSError):
                os.utime(place)
            return CachedLog(place, notes)
        try:
            os.makedirs(self._directory, mode=0o700, exist_ok=True)
            draft = tempfile.mkdtemp(prefix=f"{key}.", dir=self._directory)
        except OSError as error:
            place = os.path.join(_stopgap(self._directory, error.strerror), key)
            draft = tempfile.mkdtemp(dir=os.path.dirname(place))
        try:
            notes = convert(draft)
            with open(os.path.join(draft, _MANIFEST), "wb") as file:
                file.write(msgspec.json.encode(_Manifest(key, _checksums(draft), notes)))
            if _notes_if_sound(place, key) is None:  # Another process may have been quicker.
                shutil.rmtree(place, ignore_errors=True)
                with contextlib.suppress(OSError):
                    os.rename(draft, place)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return CachedLog(place, notes)

    def purge(self) -> None:
        for entry in _entries(self._directory):
            shutil.rmtree(entry, ignore_errors=True)

    def trim(self) -> None:
        """Removes the least recently used entries over the cap. Those in use stay until exit."""
        if _trim(_entries(self._directory), self._most_bytes, spare=_in_use):
            _trim_at_exit(self._directory, self._most_bytes)


def _entries(directory: str) -> list[str]:
    """Lists the entries, least recently used first, without drafts that may still be written."""
    found, now = [], time.time()
    with contextlib.suppress(OSError), os.scandir(directory) as listing:
        for entry in listing:
            with contextlib.suppress(OSError):
                age = now - entry.stat().st_mtime
                name = _ENTRY.fullmatch(entry.name)
                if name and (not name["draft"] or age > _ABANDONED_SECONDS):
                    found.append((-age, entry.path))
    return [path for _, path in sorted(found)]


def _trim(entries: list[str], most_bytes: int, spare: set[str]) -> bool:
    """Removes entries in order until the rest fit. Returns True if `spare` prevents that."""
    sizes = {entry: _size(entry) for entry in entries}
    excess = sum(sizes.values()) - most_bytes
    for path, size in sizes.items():
        if excess > 0 and path not in spare:
            shutil.rmtree(path, ignore_errors=True)
            excess -= size
    return excess > 0


@functools.cache
def _trim_at_exit(directory: str, most_bytes: int) -> None:
    """Registers one last trimming. The decorator makes further calls do nothing."""
    at_exit(lambda: _trim(_entries(directory), most_bytes, spare=set()))


@functools.cache
def _stopgap(directory: str, cause: str | None) -> str:
    """Returns a temporary directory to use in place of a cache that cannot be written."""
    notices.warn(f"cannot cache in {directory} ({cause}); set PLOTCAST_CACHE_DIR")
    place = tempfile.mkdtemp(prefix="plotcast-")
    at_exit(lambda: shutil.rmtree(place, ignore_errors=True))
    return place


def at_exit(action: Callable[[], object]) -> None:
    """Runs `action` when this process exits, but not when a child that it forked does."""
    owner = os.getpid()
    atexit.register(lambda: os.getpid() == owner and action())


def _notes_if_sound(place: str, key: str) -> list[Note] | None:
    """Returns the entry's notes, or None if it is missing or damaged."""
    with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeError):
        with open(os.path.join(place, _MANIFEST), "rb") as file:
            manifest = msgspec.json.decode(file.read(), type=_Manifest)
        if manifest.key == key and manifest.checksums == _checksums(place):
            return manifest.notes
    return None


def _checksums(place: str) -> dict[str, int]:
    return {
        name: functools.reduce(lambda crc, block: zlib.crc32(block, crc), _blocks(path), 0)
        for name in os.listdir(place)
        if name != _MANIFEST and (path := os.path.join(place, name))
    }


def _size(place: str) -> int:
    with contextlib.suppress(OSError), os.scandir(place) as listing:
        return sum(file.stat().st_size for file in listing)
    return 0


def _blocks(path: str, size: int = 2**62) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while block := file.read(min(size, MIB)):
            size -= len(block)
            yield block

"""Reads the values in one event file, from wherever the last reading left off.

The file is a series of TFRecords: a length, the length's checksum, the data, and the data's
checksum. After damage, reading goes on at the next place where a length fits its checksum.
"""

import math
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import google_crc32c
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from plotcast.importers.event_files import summaries
from plotcast.importers.logs import Bookmark, LogFile
from plotcast.plots import Plot

_HEAD = struct.Struct("<QI")  # length, and its checksum
_CHECKSUM = struct.Struct("<I")
_SEARCH_BYTES = 1 << 20


def records(
    file: LogFile, on_damage: Callable[[int], None], offset: int = 0, is_growing: bool = False
) -> Iterator[tuple[int, bytes]]:
    """Yields each intact record from `offset` on, with the offset at which it ends."""
    with open(file.path, "rb") as stream:
        stream.seek(offset)
        while offset + _HEAD.size <= file.size:
            if (length := _length(stream.read(_HEAD.size))) is None:
                on_damage(offset)
                offset = stream.seek(_next_head(stream, offset + 1, file.size))
                continue
            end = offset + _HEAD.size + length + _CHECKSUM.size
            if end > file.size:
                break
            data = stream.read(length)
            if stream.read(_CHECKSUM.size) == _CHECKSUM.pack(_masked_checksum(data)):
                yield end, data
            else:
                on_damage(offset)
            offset = end
        if offset < file.size and not is_growing:  # it was cut short
            on_damage(offset)


def events_in(file: LogFile) -> Iterator[Any]:
    """Yields the file's intact events from its start. Raises DecodeError and OSError."""
    for _, data in records(file, on_damage=lambda _: None):
        yield Event.FromString(data)


def _length(head: bytes) -> int | None:
    if len(head) < _HEAD.size:
        return None
    length, checksum = _HEAD.unpack(head)
    return int(length) if checksum == _masked_checksum(head[:8]) else None


def _next_head(stream: BinaryIO, offset: int, size: int) -> int:
    """Returns the offset of the next record, or `size` if there is none.

    A length is under 4 GiB, so its upper four bytes are zero, and only such places need a checksum.
    """
    for start in range(offset, size, _SEARCH_BYTES):
        stream.seek(start)
        block, zeros = stream.read(_SEARCH_BYTES + _HEAD.size), 3
        while (zeros := block.find(b"\0\0\0\0", zeros + 1)) >= 0:
            if _length(block[zeros - 4 : zeros + 8]) is not None:
                return start + zeros - 4
    return size


def _masked_checksum(data: bytes) -> int:
    checksum: int = google_crc32c.value(data)
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


class LoggedValue(NamedTuple):
    name: str
    step: int
    time: float
    content: float | Plot


class Purge(NamedTuple):
    """An order to drop the earlier values of all plots from this step on, as TensorBoard does."""

    step: int
    time: float


class Hparams(NamedTuple):
    time: float
    values: dict[str, Any]


class EventFile:
    """The state of reading one file, with counts of what had to be left out."""

    def __init__(self) -> None:
        self.offset = 0
        self.damage: set[int] = set()
        self.malformed: Counter[str] = Counter()
        self.unsupported: Counter[str] = Counter()
        # A tag's plugin is named only with its first value, so it is remembered.
        self._plugins: dict[str, str] = {}
        self._bookmark = Bookmark()

    def news(self, file: LogFile, *, is_growing: bool) -> Iterator[LoggedValue | Purge | Hparams]:
        """Yields what was added since the last call. Raises ChangedError and OSError."""
        if not self._bookmark.has_news(file, is_growing):
            return
        for self.offset, data in records(file, self.damage.add, self.offset, is_growing):  # noqa: B020
            try:
                event = Event.FromString(data)
            except DecodeError:
                self.damage.add(self.offset - len(data))
                continue
            step, time = event.step, event.wall_time if math.isfinite(event.wall_time) else 0.0
            if event.HasField("session_log") and event.session_log.status == SessionLog.START:
                yield Purge(step, time)
            for value in event.summary.value:
                yield from self._convert(value, step, time)
        self._bookmark.move(file, self.offset)

    def _convert(self, value: Any, step: int, time: float) -> list[LoggedValue] | list[Hparams]:
        name = value.tag or value.node_name
        if value.HasField("metadata"):
            self._plugins.setdefault(name, value.metadata.plugin_data.plugin_name)
        plugin = self._plugins.get(name, "")
        try:
            if plugin == "hparams":
                return [Hparams(time, found)] if (found := summaries.to_hparams(value)) else []
            content = summaries.convert(value, plugin, step, time)
        except summaries.UnsupportedError as error:
            self.unsupported[str(error)] += 1
            return []
        except Exception:  # noqa: BLE001 (the decoders of images and tensors raise anything)
            self.malformed[repr(name)] += 1
            return []
        name = name.removesuffix("/text_summary") if plugin == "text" else name
        if not isinstance(content, list):
            return [LoggedValue(name, step, time, content)]
        return [
            LoggedValue(f"{name}/{n}" if n else name, step, time, c) for n, c in enumerate(content)
        ]

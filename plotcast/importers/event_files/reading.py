"""Reads the values in one event file, from wherever it left off."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from plotcast.importers.event_files import summaries
from plotcast.importers.event_files.tfrecords import records
from plotcast.importers.logs import Bookmark, LogFile
from plotcast.plots import Plot


class Value(NamedTuple):
    name: str
    step: int
    time: float
    content: float | Plot


class Purge(NamedTuple):
    """As in TensorBoard: the earlier values of all plots go, from this step on."""

    step: int
    time: float


class Hparams(NamedTuple):
    time: float
    values: dict[str, Any]


class EventFile:
    def __init__(self) -> None:
        self.offset = 0
        self.damage: set[int] = set()
        self.malformed: Counter[str] = Counter()
        self.unsupported: Counter[str] = Counter()
        self._plugins: dict[str, str] = {}  # named only with a tag's first value
        self._bookmark = Bookmark()
        self._read: tuple[LogFile, bool] | None = None

    def news(self, file: LogFile, *, is_growing: bool) -> Iterator[Value | Purge | Hparams]:
        if self._read == (file, is_growing):
            return
        self._bookmark.check(file)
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
        self._read = file, is_growing

    def _convert(self, value: Any, step: int, time: float) -> list[Value] | list[Hparams]:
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
            return [Value(name, step, time, content)]
        return [Value(f"{name}/{n}" if n else name, step, time, c) for n, c in enumerate(content)]

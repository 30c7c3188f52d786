"""Decides which of the frames on disk a Store holds in memory."""

from collections.abc import Callable

from plotcast.errors import RecordingError
from plotcast.store.store import Key, Store
from plotcast.store.tracks import FrameOnDisk, Record

_OVERHEAD = 1024


def hold_frames(store: Store, room: int, report: Callable[[str], None]) -> None:
    """Read each plot's newest frame that is sound, and older ones as far as `room` bytes go."""
    records: list[tuple[Key, Record]] = []
    older: list[tuple[Key, FrameOnDisk]] = []

    def fetch(key: Key, frame: FrameOnDisk) -> bool:
        try:
            records.append((key, Record(frame.index, frame.fetch())))
        except RecordingError as error:
            report(str(error))
            store.remove_on_disk(key, frame)
            return False
        return True

    for key, unread in store.take_unread_frames().items():
        while unread and not fetch(key, unread.pop()):
            pass
        older += [(key, frame) for frame in unread] if room else []
    room -= sum(record.plot.nbytes for _, record in records)
    for key, frame in sorted(older, key=lambda each: -each[1].time):
        if (room := room - frame.size - _OVERHEAD) < 0:
            break
        fetch(key, frame)
    for key, record in sorted(records, key=lambda each: each[1].index):
        store.add_record(key[0], store.tracks[key].tally, record)

"""Earlier frames of this host's live jobs. A viewer holds few, but their recordings have all."""

import contextlib
import time

from plotcast.errors import MessageError, RecordingError
from plotcast.protocol.sink import Sink
from plotcast.recordings import chunks
from plotcast.recordings.places import files_of
from plotcast.recordings.read.overview import is_being_written
from plotcast.recordings.read.playback import frame_on_disk, is_frame
from plotcast.recordings.read.reader import Reader
from plotcast.store.liveness import Presence
from plotcast.store.store import Store

_SLICE_SECONDS = 0.05  # live publishers wait for their acknowledgements meanwhile


class _File:
    def __init__(self, path: str) -> None:
        self.path = path
        self._offset, self._edition = len(chunks.START), b""

    def list_frames(self, store: Store, publisher: str, trusted: bool, deadline: float) -> bool:
        """True if it has reached the end."""
        with Reader(self.path, store.limits) as reader:
            edition = reader.edition()
            if self._edition not in (b"", edition):  # it was written anew
                store.forget_on_disk(publisher)
                self._offset = len(chunks.START)
            self._edition = edition
            for header, meta in reader.walk(self._offset, lambda _: None):
                if isinstance(meta, chunks.Data) and len(meta.parts) == 1:
                    (part,) = meta.parts
                    if is_frame(part):
                        frame = frame_on_disk(self.path, header, part, store.limits, trusted)
                        store.add_on_disk(publisher, part.tally, frame)
                self._offset = header.end
                if time.monotonic() > deadline:
                    return False
        return True


class RecordedFrames:
    """It only lists them. All else comes from the jobs themselves."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._files: dict[str, _File] = {}  # by publisher
        self._done: set[str] = set()

    def tend(self) -> None:
        store, deadline = self._sink.store, time.monotonic() + _SLICE_SECONDS
        for publisher in store.with_frames() - self._done:
            # A file that cannot be read leaves the frames that are held.
            with store.untapped(), contextlib.suppress(RecordingError, MessageError):
                self._follow(store.liveness.presences[publisher], deadline)

    def _follow(self, presence: Presence, deadline: float) -> None:
        publisher, membership = presence.identity.id, presence.about.membership
        if publisher not in self._files:
            is_local = presence.is_local
            directory = membership.recording if membership and is_local else None
            if not (paths := files_of(directory, presence.identity) if directory else []):
                self._done.update([publisher] if presence.ended else [])
                return
            self._files[publisher] = _File(paths[0])
        file, sink = self._files[publisher], self._sink
        is_final = presence.ended and not is_being_written(file.path)  # asked first: it may grow
        if file.list_frames(sink.store, publisher, sink.allow_code, deadline) and is_final:
            self._done.add(publisher)
            del self._files[publisher]

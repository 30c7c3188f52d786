"""Holds back the points whose values a device is still computing, and those that must follow them.

Points of one name keep their order, so a plain value is held too while its name has an earlier one
here. All other names go straight to the outbox. Rows leave in the order in which they came, as soon
as someone sees that their values have arrived: a later scalar call, the sender, or a flush.
"""

import contextlib
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from plotcast.inputs.values import WIDE_ROW, chosen
from plotcast.publisher.sending.outbox import Outbox, QueueFullError
from plotcast.publisher.sending.sender import Sender
from plotcast.publisher.transfers import Coming, Transfer
from plotcast.support import notices
from plotcast.support.signals import reraise_if_from_signal

_ROW_BYTES, _VALUE_BYTES = 1024, 128  # about what each takes here, with its transfer
_GLANCE_SECONDS = 50e-6


class _Row(NamedTuple):
    names: list[str]
    values: Sequence[Any]
    step: int | Coming | None
    moment: float
    transfers: tuple[Transfer, ...]

    @property
    def nbytes(self) -> int:
        return _ROW_BYTES + len(self.names) * _VALUE_BYTES


class _NoNumbers(dict[str, int]):
    """Stays empty, and so sends each scalar call to the slow path."""

    def __setitem__(self, name: str, number: int) -> None:
        pass

    def update(self, *args: Any, **kwargs: Any) -> None:
        pass


class HeldRows:
    """The outbox's lock guards it. The sender keeps it, so it must not refer to the Core."""

    def __init__(
        self, sender: Sender, most_bytes: int, report: Callable[[str, Exception], None]
    ) -> None:
        """`report` counts a point that turned out not to be loggable, and must not raise."""
        self.rows: deque[_Row] = deque()
        self._outbox: Outbox = sender.outbox
        self._numbers = self._outbox.journal.numbers
        self._wake, self._report, self._run = sender.wake, report, sender.identity.run
        self._room = most_bytes
        self._last_row: dict[str, int] = {}  # by name, the count of rows up to its last one
        self._added = self._removed = 0
        self._is_collecting = False
        self._next_glance = 0.0

    def has(self, name: str) -> bool:
        return self._last_row.get(name, 0) > self._removed

    def last_step(self) -> int | None:
        return next((row.step for row in reversed(self.rows) if type(row.step) is int), None)

    def add_point(self, name: str, step: Any, value: float | Coming, moment: float) -> None:
        """Raises ValueError and QueueFullError, like the outbox's `put_point`."""
        self._outbox.register(name, "scalar")
        self._add([name], [value], step, moment)

    def divert(
        self, names: list[Any], values: list[Any], step: Any, moment: float
    ) -> tuple[list[Any], list[Any], list[tuple[Any, Any]]]:
        """Holds those of a row's points that must wait.

        Returns the names and values of those that need not, and the points that are left for
        `add_point`, since a name is no good as it stands.
        """
        self.collect()
        try:
            behind = set(filter(self.has, self._last_row.keys() & names)) if self.rows else set()
        except TypeError:  # A name is not even hashable.
            return [], [], list(zip(names, values, strict=True))
        is_step_coming = type(step) is Coming
        if not (behind or is_step_coming or Coming in map(type, values)):
            return names, values, []
        waits = [
            type(value) is Coming or is_step_coming or name in behind
            for name, value in zip(names, values, strict=True)
        ]
        own, refused = chosen(names, values, waits), []
        if own[0] and self._outbox.records_for(own[0]) is None:
            kind_of = self._outbox.kind_of
            known = [type(name) is str and kind_of(name) == "scalar" for name in own[0]]
            refused = list(zip(*chosen(*own, [not good for good in known]), strict=True))
            own = chosen(*own, known)
        try:
            self._add(*own, step, moment)
        except QueueFullError as error:
            for name in own[0]:
                self._report(name, error)
        return *chosen(names, values, [not does_wait for does_wait in waits]), refused

    def _add(self, names: list[str], values: list[Any], step: Any, moment: float) -> None:
        if not names:
            return
        outbox = self._outbox
        transfers = {value.transfer for value in (*values, step) if type(value) is Coming}
        row = _Row(names, values, step, moment, tuple(transfers))
        if (nbytes := row.nbytes) > self._room and self.rows:
            for name in names:
                self._lose(name)
            raise QueueFullError(
                "the device is too far behind; log less often, or raise Limits.queue_bytes"
            )
        if outbox.first_step is None and type(step) is int:
            outbox.first_step = step
        # No call is made until the row is queued, so no signal handler can come between.
        self._added = place = self._added + 1
        self._room -= nbytes
        self.rows.append(row)
        self._last_row.update(zip(names, itertools.repeat(place)))
        deque(map(self._numbers.pop, names, itertools.repeat(None)), maxlen=0)
        outbox.alert()

    def collect(self) -> None:
        """Hands the outbox the rows that have arrived."""
        if self._first_is_over():
            with self._outbox.lock:
                if not self._is_collecting:  # else this is a signal handler, amid that work
                    with self._collecting():
                        while self._first_is_over():
                            self._hand_in()
        if self.rows:  # The next scalar call is to look again.
            self._outbox.journal.is_awaited = True

    def glance(self) -> None:
        """Collects for the hot path, where most calls of a burst must cost less than a look."""
        if (now := time.monotonic()) < self._next_glance:
            self._outbox.journal.is_awaited = True
        else:
            self._next_glance = now + _GLANCE_SECONDS
            self.collect()

    def tend(self) -> None:
        """Collects on the sender's thread, which comes back for as long as it can expect more."""
        self.collect()
        with contextlib.suppress(IndexError):
            if all(transfer.is_readable_here for transfer in self.rows[0].transfers):
                self._wake()

    def wait(self, seconds: float, *, renews: bool = False) -> bool:
        """Collects all that is held now. With `renews`, each arrival starts the time anew."""
        deadline, wanted = time.monotonic() + seconds, self._added
        while self._removed < wanted:
            with self._outbox.lock:
                if self._is_collecting or not self.rows:
                    break
                transfers = self.rows[0].transfers
            if not all(transfer.wait(deadline - time.monotonic()) for transfer in transfers):
                break
            self.collect()
            deadline = time.monotonic() + seconds if renews else deadline
        return self._removed >= wanted

    def finish(self, seconds: float) -> None:
        """Hands in all rows, and counts as lost the values that have not come in that time."""
        if self.wait(seconds, renews=True):
            return
        lost: list[str] = []
        with self._outbox.lock, self._collecting():
            while self.rows:
                lost += self._hand_in()
            self._outbox.stats["scalar"].dropped += len(lost)
        if lost:
            shown = notices.listed([repr(name) for name in dict.fromkeys(lost)], 5)
            notices.warn(
                f"run {self._run!r} lost {notices.counted(len(lost), 'point')} ({shown}) that the "
                f"device did not compute within {seconds:.0f} s. flush(timeout=…) waits longer"
            )

    def _first_is_over(self) -> bool:
        try:
            transfers = self.rows[0].transfers
        except IndexError:
            return False
        return all(map(Transfer.is_over, transfers))

    @contextlib.contextmanager
    def _collecting(self) -> Iterator[None]:
        """Keeps the outbox from opening the hot path to a name that has more points here."""
        outbox, journal = self._outbox, self._outbox.journal
        before = self._is_collecting, journal.numbers
        try:
            self._is_collecting, journal.numbers = True, _NoNumbers()
            yield
        finally:
            self._is_collecting, journal.numbers = before if outbox.is_open else (False, {})

    def _hand_in(self) -> list[str]:
        """Removes the first row, and returns the names whose values have not arrived."""
        row, lost, failed, names, values = self.rows[0], [], [], [], []
        for name, value in zip(row.names, row.values, strict=True):
            try:
                number = value.number() if type(value) is Coming else float(value)
                step = row.step.whole() if isinstance(row.step, Coming) else row.step
            except BlockingIOError:
                lost.append(name)
            except Exception as error:  # noqa: BLE001 (the computation failed)
                reraise_if_from_signal(error)
                failed.append((name, error))
            else:
                names.append(name)
                values.append(number)
        # The row is removed only now, so that Ctrl-C during its long conversion does not lose it.
        self._room += row.nbytes
        self._removed += 1
        self.rows.popleft()
        if not (len(names) >= WIDE_ROW and self._outbox.put_row(names, values, step, row.moment)):
            for name, number in zip(names, values, strict=True):
                try:
                    self._outbox.put_point(name, step, number, row.moment)
                except (QueueFullError, ValueError) as error:
                    failed.append((name, error))
        for failure in failed:
            self._report(*failure)
        for name in lost:
            self._lose(name)
        return lost

    def _lose(self, name: str) -> None:
        """Has readers told that the series lacks a point."""
        with contextlib.suppress(QueueFullError):
            self._outbox.drop(name, "")

"""W&B's rows. A row collects the values of one step, and the last value of each key counts."""

import contextlib
import os
import threading
from collections.abc import Mapping
from typing import Any

from plotcast.errors import RejectedError
from plotcast.inputs.values import flatten, label_text, to_step
from plotcast.integrations._adapting import adapter_api
from plotcast.integrations.wandb._metrics import Metrics
from plotcast.integrations.wandb._values import Taken, log_taken, take
from plotcast.publisher.publisher import Publisher
from plotcast.support import notices

_PATIENCE_SECONDS = 1.0


class History:
    """Collects the open row, and logs it when it is committed.

    A row that stays open, as after `log(…, step=n)`, must not keep its values from viewers. So a
    thread publishes them after a second, but for the keys that have been seen to be overwritten.
    """

    def __init__(self, publisher: Publisher, metrics: Metrics, step: int) -> None:
        self.step = step
        self._publisher, self._metrics = publisher, metrics
        self._row: dict[str, Taken] = {}
        self._published: set[str] = set()  # of the row's keys
        self._overwritten: set[str] = set()
        self._once = notices.Once()
        self._pid = 0
        if not adapter_api(publisher).options.parent:  # most children never log
            self._attach()

    def log(self, data: Mapping[str, Any], step: Any, commit: bool | None) -> None:
        if self._pid != os.getpid():
            self._attach()
        adapter_api(self._publisher).claim_training_thread()
        values = [(label_text(name), take(value)) for name, value in flatten(data)]
        with self._lock:
            if step is not None and not self._move_to(step, values):
                return
            row = self._row
            for name, value in values:
                if value is not None:
                    if name in row:
                        self._overwritten.add(name)
                        self._published.discard(name)
                    row[name] = value
                    self._metrics.latest[name] = value
            if commit or (commit is None and step is None):
                self._commit()
                self.step += 1

    def close(self) -> None:
        """Commits the open row. At exit a frozen thread may hold the lock, so the wait is short."""
        self._closed.set()
        if self._lock.acquire(timeout=_PATIENCE_SECONDS):
            try:
                self._commit()
                self._metrics.publish()
            finally:
                self._lock.release()

    def _attach(self) -> None:
        """Starts the thread in this process. A forked child leaves the open row to its parent."""
        self._pid, self._lock, self._closed = os.getpid(), threading.RLock(), threading.Event()
        self._row, self._published = {}, set()
        if adapter_api(self._publisher).before_close(self.close):
            threading.Thread(target=self._run, name="plotcast-wandb", daemon=True).start()

    def _move_to(self, step: Any, values: list[tuple[str, Taken | None]]) -> bool:
        try:
            wanted = to_step(step)
        except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
            adapter_api(self._publisher).reject("scalar", values[0][0] if values else "", error)
            return False
        if wanted < self.step:
            for name, _ in values:
                self._once.warn(
                    name,
                    f"{name!r} at step {wanted:,} is dropped, as W&B drops it, since the run is at "
                    f"step {self.step:,}; for another axis, use define_metric(step_metric=…)",
                )
            return False
        if wanted > self.step:
            self._commit()
            self.step = wanted
        return True

    def _commit(self) -> None:
        row, published, self._row, self._published = self._row, self._published, {}, set()
        for name, value in self._metrics.completed(row).items():
            if name not in published:
                log_taken(self._publisher, name, value, self.step)

    def _run(self) -> None:
        seen: object = None
        while not self._closed.wait(_PATIENCE_SECONDS):
            with self._lock:
                if seen is self._row:
                    waiting = self._row.keys() - self._published - self._overwritten
                    for name in (key for key in self._row if key in waiting):
                        self._published.add(name)
                        with contextlib.suppress(RejectedError):  # this is not the job's thread
                            log_taken(self._publisher, name, self._row[name], self.step)
                seen = self._row
                self._metrics.publish()

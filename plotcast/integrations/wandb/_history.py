"""W&B's rows. A row collects the values of one step, and the last value of each key counts."""

import contextlib
import os
import threading
from collections.abc import Mapping
from typing import Any

from plotcast.errors import RejectedError
from plotcast.inputs.values import to_step
from plotcast.integrations._adapting import adapter_api
from plotcast.integrations.wandb._metrics import Metrics
from plotcast.integrations.wandb._values import Taken, log_row, take_row
from plotcast.publisher.compiling import untraced
from plotcast.publisher.publisher import Publisher
from plotcast.support import notices

_PATIENCE_SECONDS = 1.0


@untraced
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
        values = take_row(data, relabels=True)
        with self._lock:
            if step is not None and not self._move_to(step, values):
                return
            if self._row:
                repeated = self._row.keys() & values.keys()
                self._overwritten |= repeated
                self._published -= repeated
            self._row.update(values)
            self._metrics.latest.update(values)
            if commit or (commit is None and step is None):
                self._commit()
                self.step += 1

    def locked(self) -> contextlib.AbstractContextManager[Any]:
        """Returns the lock of the row and the metrics. A child that has not logged needs none."""
        return self._lock if self._pid == os.getpid() else contextlib.nullcontext()

    def close(self) -> None:
        """Commits the open row. At exit a frozen thread may hold the lock, so the wait is short."""
        self._closed.set()
        if self._lock.acquire(timeout=_PATIENCE_SECONDS):
            try:
                self._commit()
                adapter_api(self._publisher).finish_transfers()
                self._metrics.publish()
            finally:
                self._lock.release()

    def _attach(self) -> None:
        """Starts the thread in this process. A forked child leaves the open row to its parent."""
        self._pid, self._lock, self._closed = os.getpid(), threading.RLock(), threading.Event()
        self._row, self._published = {}, set()
        if adapter_api(self._publisher).before_close(self.close):
            threading.Thread(target=self._run, name="plotcast-wandb", daemon=True).start()

    def _move_to(self, step: Any, values: dict[str, Taken]) -> bool:
        try:
            wanted = to_step(step)
        except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
            adapter_api(self._publisher).reject("scalar", next(iter(values), ""), error)
            return False
        if wanted < self.step:
            for name in values:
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
        row = self._metrics.completed(row)
        if published:
            row = {name: value for name, value in row.items() if name not in published}
        if row:
            log_row(self._publisher, row, self.step)

    def _run(self) -> None:
        seen: object = None
        while not self._closed.wait(_PATIENCE_SECONDS):
            with self._lock:
                if seen is self._row:
                    waiting = self._row.keys() - self._published - self._overwritten
                    self._published |= waiting
                    with contextlib.suppress(RejectedError):  # this is not the job's thread
                        row = {name: value for name, value in self._row.items() if name in waiting}
                        log_row(self._publisher, row, self.step)
                seen = self._row
                self._metrics.publish()

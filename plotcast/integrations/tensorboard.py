"""A stand-in for the SummaryWriter of PyTorch and of tensorboardX. It needs neither of them."""

import contextlib
import json
import os
import socket
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from plotcast.inputs.values import to_float, to_step
from plotcast.integrations._adapting import FLUSH_SECONDS, Mute, adapter_api, run_named, synced_run
from plotcast.integrations._summaries import SummaryPublisher, log_buffer, whole_step
from plotcast.integrations._summary_methods import SummaryMethods
from plotcast.publisher.compiling import untraced
from plotcast.publisher.publisher import Publisher
from plotcast.support import notices

__all__ = ["SummaryWriter"]

# The pickled writers in stored checkpoints name `plotcast.notices.Once`, which has moved since.
# Pickle imports the writer's own module first, so the old name is there in time.
sys.modules.setdefault("plotcast.notices", notices)

_MOST_EXPORTED = 1_000_000

_runs: dict[str, Callable[[], str]] = {}  # by directory: what gives the id of its newest writer


@untraced
class SummaryWriter(SummaryMethods):
    """Records in `log_dir`, which also names the run. With `purge_step`, it continues that run.

    `max_queue`, `flush_secs`, `filename_suffix` and `comet_config` have no effect.
    """

    _is_synced = False  # it logs into a run of the W&B stand-in, which is not its to close

    def __init__(
        self,
        log_dir: Any = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        write_to_disk: bool = True,
        *,
        logdir: Any = None,
        comet_config: Any = None,
    ) -> None:
        super().__init__()
        own = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = self.logdir = logdir or log_dir or os.path.join("runs", own)
        self.purge_step, self.max_queue = purge_step, max_queue
        self.flush_secs, self.filename_suffix = flush_secs, filename_suffix
        self._name = self._place = os.fsdecode(self.log_dir)
        if "://" not in self._place:
            self._place = os.path.abspath(self._place)
            self._name = self._place.removeprefix(os.path.join(os.getcwd(), ""))
        self._publisher = None if write_to_disk else Mute()
        self._is_mute, self._has_opened = not write_to_disk, False
        self._exported: dict[str, list[tuple[float, int, Any]]] = {}
        self._exported_count = 0
        self._open()

    @property
    def publisher(self) -> Publisher:
        """The writer's Publisher, for the plots that TensorBoard does not have."""
        return self._open()

    @property
    def file_writer(self) -> "FileWriter":
        return FileWriter(self)

    def get_logdir(self) -> Any:
        return self.log_dir

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Logs each value as the series `main_tag/tag`, and draws them on one panel."""
        step = whole_step(global_step)
        points = self._add_row(main_tag, tag_scalar_dict, step, walltime)
        with contextlib.suppress(ValueError, TypeError):  # it has been rejected
            moment, step = to_float(walltime or time.time()), to_step(step)
            for name, number in points:
                self._exported_count += 1
                if self._exported_count <= _MOST_EXPORTED:
                    key = f"{self.log_dir}/{name}"
                    self._exported.setdefault(key, []).append((moment, step, number))

    def export_scalars_to_json(self, path: Any) -> None:
        """Saves the values of `add_scalars` since the last export, as tensorboardX does."""
        with open(path, "w", encoding="utf-8") as file:
            exported = self._exported.items()
            json.dump({key: [(t, s, float(v)) for t, s, v in own] for key, own in exported}, file)
        if self._exported_count > _MOST_EXPORTED:
            notices.warn(
                f"{path} has only the first {_MOST_EXPORTED:,} values; for all, use plotcast export"
            )
        self._exported, self._exported_count = {}, 0

    def flush(self) -> None:
        """Waits at most 2 s for the disk. It waits for no viewer, since loops call it often."""
        if self._publisher is not None:
            api = adapter_api(self._publisher)
            if self._results.waiting and (points := api.points()):
                self._results.place(points)
            api.flush_to_disk(FLUSH_SECONDS)

    def close(self) -> None:
        """Closes the run. A later logging call opens it again, as in TensorBoard."""
        if publisher := self._release():
            publisher.close()

    def __enter__(self) -> "SummaryWriter":
        if not self._is_synced:
            self._open().__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        if publisher := self._release():
            publisher.__exit__(*exception)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Fills in the attributes that the writers in older checkpoints lack."""
        super().__init__()
        later = {"_has_opened": True, "_is_mute": False, "_exported": {}, "_exported_count": 0}
        vars(self).update(later | {"logdir": state["log_dir"]} | state)

    def _release(self) -> Publisher | None:
        """Returns the Publisher that is now to be closed, if there is one."""
        if self._is_synced:
            self.flush()
        if self._is_mute or self._is_synced:
            return None
        publisher, self._publisher = self._publisher, None
        return publisher

    def _open(self) -> Publisher:
        if self._publisher is None:
            is_remote = "://" in self._place
            if is_remote:
                self._once.warn("remote", f"cannot record in {self._place}; use a local log_dir")
            else:
                os.makedirs(self._place, exist_ok=True)  # scripts save their checkpoints there
            self._publisher, config = synced_run(self._place)
            if self._publisher is not None:
                self._is_synced = True
                return self._publisher
            amendments: dict[str, Any] = {"shares_names": True}
            if self._place in _runs:  # as in TensorBoard, it adds to the first and erases nothing
                amendments |= {"run_id": _runs[self._place](), "replaces_nothing": True}
            if self.purge_step is not None and not self._has_opened:
                amendments |= {"resume": True, "purge_step": to_step(self.purge_step)}
            self._has_opened = True
            self._may_have_lines = self._place in _runs or self.purge_step is not None
            record = None if is_remote else self._place
            self._publisher = SummaryPublisher(
                run_named(self._name), amendments, record=record, config=config
            )
            _runs[self._place] = adapter_api(self._publisher).run_id_getter()
        return self._publisher

    def _get_file_writer(self) -> "FileWriter":
        return self.file_writer


class FileWriter:
    """Takes protocol buffers, as scripts do that build their own summaries or hparams."""

    def __init__(self, writer: SummaryWriter) -> None:
        self._writer = writer
        self.get_logdir, self.flush, self.close = writer.get_logdir, writer.flush, writer.close

    def add_summary(
        self, summary: Any, global_step: Any = None, walltime: float | None = None
    ) -> None:
        log_buffer(self._writer.publisher, summary, whole_step(global_step), walltime)

    def add_event(self, event: Any, step: Any = None, walltime: float | None = None) -> None:
        self.add_summary(event.summary, event.step if step is None else step, walltime)

    def reopen(self) -> None:
        self._writer._open()

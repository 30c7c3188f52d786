"""A tracker for Hugging Face accelerate. Importing it allows `log_with="plotcast"`."""

import sys
from collections.abc import Mapping
from typing import Any

from accelerate import PartialState, tracking

from plotcast.integrations._adapting import LazyPublisher, Mute, share_names, watch_rank
from plotcast.integrations.wandb._media import Image, Table
from plotcast.integrations.wandb._values import log_values
from plotcast.publisher.compiling import untraced
from plotcast.publisher.publisher import Publisher
from plotcast.support.stacks import frame_running

__all__ = ["PlotcastTracker"]


class _NoDirectory:
    """The class attribute `requires_logging_directory`, which is False.

    For `log_with="plotcast"`, accelerate makes the tracker on rank 0 alone. Reading this attribute
    is all that it does with the class on the other ranks, so that is when they start to be watched.
    """

    def __get__(self, tracker: object, kind: object) -> bool:
        if tracker is None and sys._getframe(1).f_code.co_name == "filter_trackers":
            watch_rank(None, {})
        return False


class PlotcastTracker(tracking.GeneralTracker):  # type: ignore[misc]
    """`Accelerator(log_with=PlotcastTracker("mnist"))`. `run` is a name or a Publisher; `options`
    are a Publisher's.
    """

    name = "plotcast"
    requires_logging_directory = _NoDirectory()
    _has_finished = False  # The trackers in older checkpoints lack this attribute.

    def __init__(self, run: "str | Publisher | None" = None, **options: Any) -> None:
        super().__init__()
        self._publisher, self._mute = LazyPublisher(run, options), Mute()
        self._owns_publisher = not isinstance(run, Publisher)
        self._step = 0

    @property
    def tracker(self) -> Publisher:
        """The Publisher. On other ranks than 0, its calls do nothing."""
        return share_names(self._publisher.get()) if PartialState().is_main_process else self._mute

    def start(self) -> None:
        """Begins the next run, if the last has finished. Each `init_trackers` calls this."""
        if caller := frame_running(("accelerate.accelerator", "init_trackers"), sys._getframe()):
            # An Accelerator only ever adds to its trackers, so it would log each value repeatedly.
            accelerator = caller.f_locals["self"]
            is_replaced = self._has_finished and self not in accelerator.log_with
            others = [tracker for tracker in accelerator.trackers if tracker is not self]
            accelerator.trackers = others if is_replaced else [*others, self]
            if is_replaced:
                return
        if self._has_finished:
            self._publisher.renew()
            self._has_finished, self._step = False, self._step if self._publisher.is_one_run else 0

    def store_init_configuration(self, values: Any) -> None:
        self.tracker.set_config(values)

    @untraced
    def log(self, values: Mapping[str, Any], step: int | None = None, **_: Any) -> None:
        """Without a `step`, each call counts as one step."""
        if (publisher := self.tracker) is not self._mute:
            log_values(publisher, values, self._step if step is None else step)
            self._step = step + 1 if isinstance(step, int) else self._step + 1

    def log_images(self, values: Mapping[str, Any], step: int | None = None, **_: Any) -> None:
        self.log(
            {name: [Image(image) for image in images] for name, images in values.items()}, step
        )

    def log_table(
        self,
        table_name: str,
        columns: Any = None,
        data: Any = None,
        dataframe: Any = None,
        step: int | None = None,
        **_: Any,
    ) -> None:
        self.log({table_name: Table(columns, data, dataframe=dataframe)}, step)

    def finish(self) -> None:
        self._has_finished = True
        if self._owns_publisher:
            self.tracker.close()
        else:
            self._publisher.flush()


tracking.LOGGER_TYPE_TO_CLASS[PlotcastTracker.name] = PlotcastTracker

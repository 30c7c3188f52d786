"""The Publisher: the calls that a training job makes."""

import copy
import functools
import math
import sys
from collections.abc import Mapping, Sequence
from operator import index
from time import time
from typing import TYPE_CHECKING, Any

from plotcast.inputs.configs import to_tags
from plotcast.inputs.values import PLAIN_NUMBERS, WIDE_ROW, are_at_hand, to_float
from plotcast.journal.records import pack_record
from plotcast.limits import Limits
from plotcast.publisher.compiling import untraced
from plotcast.publisher.convert.snapshots import Snapshots
from plotcast.publisher.core import Core, give_core, host_step, row_of
from plotcast.publisher.measuring import Hook, Timer, Timing
from plotcast.publisher.options import Options, Record, options_of
from plotcast.publisher.run.description import Description
from plotcast.publisher.stats import KindStats
from plotcast.support.ids import new_id
from plotcast.support.signals import reraise_if_from_signal
from plotcast.transport.network import Multicast, Paths
from plotcast.transport.sockets import Endpoint

if TYPE_CHECKING:
    from plotcast.publisher.model_watch import ModelWatch


@untraced
class Publisher:
    """Publishes one worker's plots. Any thread may call it, and no logging call waits.

    A value that cannot be plotted is counted and warned about once per name; with `strict=True`
    it raises RejectedError. An omitted `step` is that plot's last step plus 1, from 0. A process
    that inherits a Publisher, by fork or by pickle, publishes as a worker of its own.
    """

    _core: Core

    def __init__(
        self,
        run: str | None = None,
        *,
        id: str | None = None,
        config: Any = None,
        tags: Sequence[str] | None = None,
        worker: str | int | None = None,
        resume: bool | None = None,
        viewer: str | None = None,
        record: Record = None,
        listen: str | None = None,
        connect: str | Sequence[str] | None = None,
        multicast: Multicast | bool | None = None,
        key: Paths | None = None,
        limits: Limits | None = None,
        strict: bool | None = None,
        stacks: bool | None = None,
        system: bool | None = None,
        output: bool | None = None,
        code: bool | None = None,
    ) -> None:
        options = options_of(
            run,
            id=id,
            worker=worker,
            resume=resume,
            viewer=viewer,
            record=record,
            listen=listen,
            connect=connect,
            multicast=multicast,
            key=key,
            limits=limits,
            strict=strict,
            stacks=stacks,
            system=system,
            output=output,
            code=code,
        )
        description = Description(config, to_tags(tags))
        give_core(self, new_id(), self._amended(options), description)
        self._core.start()

    @property
    def id(self) -> str:
        """The run's id, which is the same in every rank and recording. `id=` continues that run."""
        return self._core.run_id()

    def set_config(self, config: Any) -> None:
        """Merge more settings into the run's config."""
        self._core.describe("config", config)

    def set_summary(self, values: Mapping[str, Any]) -> None:
        """Add results that are no curve, such as a test score, to the run's summary."""
        self._core.describe("summary", values)

    def alert(self, text: Any, step: Any = None) -> None:
        """Make a finding of `text`, at the job's current step. A text counts once."""
        self._core.alert(text, step, sys._getframe(1))

    def scalar(self, name: str, value: Any, step: Any = None) -> None:
        """Add a point to the series `name`."""
        # The hot path. Outbox and JournalWriter explain it; anything unusual raises and takes the
        # slow one. Packing must run no Python code, so the step and value are made plain first.
        journal = self._core.journal
        try:
            number = journal.numbers[name]
            if value.__class__ is not float and type(value) not in PLAIN_NUMBERS:
                value = to_float(value, may_wait=False)
            if step.__class__ is int:
                at, now = step, time()
            elif step is None:
                at, now = 0, -time()
            else:
                at, now = index(step) if type(step) in PLAIN_NUMBERS else host_step(step), time()
            journal.end = (end := journal.end) + 32; pack_record(journal.segment, end, number, at, value, now)  # noqa: E501, E702 # fmt: skip
        except Exception:  # noqa: BLE001
            if not self._core.options.disabled:  # every call of a disabled Publisher comes here
                reraise_if_from_signal()
                self._core.log("scalar", name, step, value)
            return
        if journal.is_awaited:
            self._core.attend()

    def scalars(self, values: Mapping[str, Any], step: Any = None) -> None:
        """Add a point to several series. `{"val": {"acc": 1}}` is the series `val/acc`."""
        try:
            names, given, types = row_of(values)
        except Exception as error:  # noqa: BLE001
            self._core.reject("scalar", type(values).__name__, error)
            return
        is_plain_step = step is None or type(step) in PLAIN_NUMBERS
        if len(names) < WIDE_ROW and is_plain_step and are_at_hand(given, types):
            for name, value in zip(names, given):  # noqa: B905 (a keyword costs as much as a point)
                self.scalar(name, value, step)
        else:
            for name, value, at in self._core.log_row(names, given, types, step):
                self.scalar(name, value, at)

    def image(
        self,
        name: str,
        image: Any,
        step: Any = None,
        *,
        layout: str | None = None,
        captions: Any = None,
        cmap: str | None = None,
        yuv: bool = False,
        masks: Any = None,
        boxes: Any = None,
        box_labels: Any = None,
        box_scores: Any = None,
        classes: Any = None,
    ) -> None:
        """Show one image or a batch. `layout`, such as "NCHW", overrides the inferred one.

        `masks` has a class id for each pixel, and `boxes` has rows of x1, y1, x2, y2 in pixels.
        Either may be a dict of named layers. `classes` names the ids.
        """
        if masks is boxes is box_labels is box_scores is None:
            self._core.log("image", name, step, Snapshots.image, image, layout, captions, cmap, yuv)
            return
        given = (image, layout, captions, cmap, yuv, masks, boxes, box_labels, box_scores, classes)
        self._core.log("image", name, step, Snapshots.annotated_image, *given)

    def video(
        self, name: str, frames: Any, step: Any = None, *, fps: Any = 30, layout: str | None = None
    ) -> None:
        """Show a clip, or a batch as a grid. `layout`, such as "NCTHW", names the axes."""
        self._core.log("video", name, step, Snapshots.video, frames, fps, layout)

    def audio(self, name: str, samples: Any, step: Any = None, *, rate: Any = 16_000) -> None:
        """Show and play mono or stereo sound, of `rate` samples a second."""
        self._core.log("audio", name, step, Snapshots.audio, samples, rate)

    def points(self, name: str, points: Any, step: Any = None, *, labels: Any = None) -> None:
        """Show a cloud that can be turned. Rows of over 3 numbers are projected by PCA."""
        self._core.log("points", name, step, Snapshots.points, points, labels)

    def matrix(
        self,
        name: str,
        matrix: Any,
        step: Any = None,
        *,
        rows: Any = None,
        columns: Any = None,
        cmap: str | None = None,
    ) -> None:
        """Show a 2-D array, whose values arrive exactly. `rows` and `columns` are labels."""
        self._core.log("matrix", name, step, Snapshots.matrix, matrix, rows, columns, cmap)

    def histogram(
        self,
        name: str,
        values: Any = None,
        step: Any = None,
        *,
        counts: Any = None,
        edges: Any = None,
    ) -> None:
        """Add the distribution of an array's values, or one that is binned already."""
        self._core.log("histogram", name, step, Snapshots.histogram, values, counts, edges)

    def histograms(self, name: str, matrix: Any, step: Any = None, *, rows: Any = None) -> None:
        """Show a grid with a histogram of each row. `rows` are their labels."""
        self._core.log("histograms", name, step, Snapshots.histograms, matrix, rows)

    def confusion(
        self, name: str, y_true: Any, y_pred: Any, step: Any = None, *, labels: Any = None
    ) -> None:
        """Show a confusion matrix of classes, strings or class scores."""
        self._core.log("confusion", name, step, Snapshots.confusion, y_true, y_pred, labels)

    def curve(
        self,
        name: str,
        x: Any,
        y: Any = None,
        step: Any = None,
        *,
        labels: Any = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
    ) -> None:
        """Show lines. `y` is one line's values, several rows of them, or a dict by label."""
        self._core.log("curve", name, step, Snapshots.curve, x, y, labels, xlabel, ylabel)

    def scatter(
        self,
        name: str,
        x: Any,
        y: Any = None,
        step: Any = None,
        *,
        color: Any = None,
        labels: Any = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
    ) -> None:
        """Show points. `color` has a class or a float for each; `labels` names the classes."""
        self._core.log(
            "scatter", name, step, Snapshots.scatter, x, y, color, labels, xlabel, ylabel
        )

    def bars(self, name: str, x: Any, y: Any = None, step: Any = None) -> None:
        """Show bars with the labels `x` and the values `y`. Alone, `x` is a dict or the values."""
        self._core.log("bars", name, step, Snapshots.bars, x, y)

    def table(self, name: str, table: Any, step: Any = None, *, columns: Any = None) -> None:
        """Show a list of rows or of dicts, a dict of columns or of values, or a DataFrame."""
        self._core.log("table", name, step, Snapshots.table, table, columns)

    def tensors(self, name: str, tensors: Any, step: Any = None) -> None:
        """Show the min, max, mean, std and non-finite count of each of some named tensors."""
        self._core.log("tensors", name, step, Snapshots.tensors, tensors)

    def text(self, name: str, text: Any, step: Any = None, *, markdown: bool = False) -> None:
        """Add an entry of plain text, or of Markdown."""
        self._core.log("text", name, step, Snapshots.text, text, markdown)

    def figure(self, name: str, figure: Any, step: Any = None) -> None:
        """Render a matplotlib Figure now, and show the picture. The figure stays open."""
        self._core.log("figure", name, step, Snapshots.figure, figure)

    def plot(self, name: str, plot: Any, step: Any = None) -> None:
        """Pickle `plot` now. The viewer calls `plot.draw(ax)`, or `plot(ax)`."""
        self._core.log("plot", name, step, Snapshots.plot, plot)

    def style(self, name: str, **options: Any) -> None:
        """Set how viewers draw the plots that `name`, or a glob, matches. None undoes an option.

        The options are smoothing, x, xscale, yscale, xlim, ylim, last, trend, panel, workers,
        history, cmap, outliers, together, relative and rows. With together="heatmap" or "lines",
        one panel shows all scalars that the glob matches.
        """
        self._core.log("style", name, None, options)

    def timed(self, name: str, step: Any = None) -> Timer:
        """Time a `with` block or a decorated function, as the series `time/<name>` in seconds."""
        return Timer(functools.partial(self._report_time, str(name), step))

    def timings(self) -> dict[str, Timing]:
        """The count and the total, mean and longest seconds of each name that was timed."""
        return self._core.totals.copy()

    def watch(
        self, model: Any, every: int = 100, *, name: str = "model", start: int = 0
    ) -> "ModelWatch":
        """Log a torch module's weights and gradients at each `every`-th step of its optimizer.

        `start` is the number of the next step. Call `remove()` on the result to stop.
        """
        return self._core.watch(self, model, every, name, start)

    def watch_gc(self, shortest: float = 0.001) -> Hook:
        """Log each garbage-collection pause from `shortest` seconds on, as the series `time/gc`."""
        if not isinstance(shortest, int | float) or not shortest >= 0:
            raise ValueError(f"shortest must be a number of seconds, not {shortest!r}")
        return self._core.watch_gc(shortest)

    def flush(self, timeout: float | None = 5.0) -> bool:
        """Wait until the recording and each viewer have all that was logged. False if not."""
        return self._core.flush(math.inf if timeout is None else timeout)

    def close(self) -> None:
        """Deliver what is left, waiting at most 2 s. Exit does this too."""
        self._core.close_by_call(sys._getframe())

    def stats(self) -> dict[str, KindStats]:
        """Counters for each plot kind, by the name of its method."""
        if self._core.held:
            self._core.held.collect()
        with self._core.outbox.lock:
            self._core.outbox.count_points()
            stats = {
                kind: copy.copy(counters) for kind, counters in self._core.outbox.stats.items()
            }
        if self._core.sender is not None:
            for kind, counters in stats.items():
                counters.skipped = self._core.sender.subscribers.skipped[kind]
                if recorder := self._core.sender.recorder:
                    counters.unrecorded = recorder.unrecorded[kind]
        return stats

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        """Where it publishes. Reading this waits up to 10 s for multicast binds under way."""
        sender = self._core.start()
        return (*sender.registration.endpoints, *sender.network.endpoints()) if sender else ()

    def __enter__(self) -> "Publisher":
        self._core.enter()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._core.close(exception[1] if exception else None, sys._getframe())

    def __reduce__(self) -> tuple[Any, ...]:
        return self._core.pickled(type(self))

    def __repr__(self) -> str:
        options = self._core.options
        return f"<plotcast.Publisher run={options.run!r} worker={options.worker!r}>"

    def _amended(self, options: Options) -> Options:
        """Lets an adapter's subclass set the options that have no argument."""
        return options

    def _report_time(self, name: str, step: Any, seconds: float) -> None:
        if not self._core.options.disabled:
            self._core.totals.add(name, seconds)
            self.scalar(f"time/{name}", seconds, step)

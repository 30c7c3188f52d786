"""The `add_…` methods of TensorBoard's writers, for SummaryWriter and for Lightning's modules.

Stored checkpoints hold pickled writers, which name `_Results` in this module. It must stay here.
"""

import contextlib
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

from plotcast.inputs.values import odd_positions, only_element, to_float, to_name, to_row
from plotcast.integrations import _summaries as summaries
from plotcast.integrations._adapting import PointTaker, adapter_api, to_setting
from plotcast.integrations._summaries import whole_step
from plotcast.publisher.compiling import untraced
from plotcast.publisher.convert.snapshots import Snapshots
from plotcast.publisher.publisher import Publisher
from plotcast.publisher.sending.outbox import QueueFullError
from plotcast.publisher.transfers import take_numbers
from plotcast.support import notices
from plotcast.support.signals import reraise_if_from_signal


def _undrawn(method: str) -> Callable[..., None]:
    def warn(self: "SummaryMethods", *args: Any, **kwargs: Any) -> None:
        self._once.warn(method, f"SummaryWriter.{method}() cannot be drawn, so it does nothing")

    return warn


def _read_once(value: Any) -> Any:
    """Returns a tensor's number for the two places that need it. A bad value is rejected later."""
    try:
        return only_element(value, "a metric") if hasattr(value, "shape") else value
    except Exception:  # noqa: BLE001
        reraise_if_from_signal()
        return value


class _Results:
    """Holds back the metrics of `add_hparams` that came with no step.

    One that has no line becomes a point at step 0. That waits for the next flush, since scripts
    also call `add_hparams` to announce a line that is yet to come.
    """

    _pid = 0  # of the process that added those that are waiting

    def __init__(self) -> None:
        self.waiting: list[tuple[str, float]] = []
        self.placed: set[str] = set()

    def hold(self, name: str, value: float) -> None:
        if self._pid != os.getpid():  # those that came by fork or pickle are the parent's to place
            self._pid, self.waiting = os.getpid(), []
        self.waiting.append((name, value))

    def place(self, points: PointTaker) -> None:
        waiting, self.waiting = self.waiting, []
        for name, value in waiting:
            if name in self.placed or points.kind_of(name) is None:
                self.placed.add(name)
                with contextlib.suppress(QueueFullError, ValueError):  # it is counted as lost
                    points.put_point(name, 0, value, time.time())


@untraced
class SummaryMethods:
    _publisher: Publisher | None = None

    def __init__(self) -> None:
        self._once = notices.Once()
        self._trials: list[dict[str, Any]] = []
        self._paneled: set[str] = set()
        self._results = _Results()
        self._may_have_lines = False  # whether an earlier writer may have logged to this run

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
        *,
        display_name: str = "",
        summary_description: str = "",
    ) -> None:
        """The series is named for its tag, whatever the `display_name`."""
        publisher = self._publisher or self._open()
        step = global_step if global_step.__class__ is int else whole_step(global_step)
        if walltime is None:
            publisher.scalar(tag, scalar_value, step)
        else:
            summaries.log_dated_scalar(publisher, tag, scalar_value, step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Logs each value as the series `main_tag/tag`, and draws them on one panel."""
        self._add_row(main_tag, tag_scalar_dict, whole_step(global_step), walltime)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: Any = None,
        *,
        name: str | None = None,
    ) -> None:
        """Adds the settings to the config, and a row with the metrics to the table `hparams`."""
        if isinstance(hparam_domain_discrete, str):  # tensorboardX has the name in this place
            name, global_step, run_name = hparam_domain_discrete, run_name or global_step, None
        if not (isinstance(hparam_dict, Mapping) and isinstance(metric_dict, Mapping)):
            self._once.warn("hparams", "add_hparams() takes two dicts, so its values are left out")
            return
        self._open().set_config(hparam_dict)
        metric_dict = {metric: _read_once(value) for metric, value in metric_dict.items()}
        step = whole_step(global_step)
        if global_step is None:
            for metric, value in metric_dict.items():
                self._add_result(metric, value)
        else:
            self._open().scalars(metric_dict, step)
        trial = {"trial": run_name or name or len(self._trials) + 1, **hparam_dict, **metric_dict}
        self._trials.append({key: to_setting(key, value) for key, value in trial.items()})
        self._open().table("hparams", self._trials, step)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """With the default `bins`, plotcast chooses them, outside the call."""
        self._add(summaries.histogram, tag, global_step, walltime, values, bins, max_bins)

    def add_histogram_raw(
        self,
        tag: str,
        min: Any,
        max: Any,
        num: Any,
        sum: Any,
        sum_squares: Any,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        buckets = (min, max, bucket_limits, bucket_counts)
        self._add(summaries.raw_histogram, tag, global_step, walltime, *buckets)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        self._add(summaries.image, tag, global_step, walltime, img_tensor, dataformats)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Any = None,
        **_: Any,
    ) -> None:
        """`rescale` has no effect, since a panel scales its images. Nor have other keywords, which
        tensorboardX passes on to its drawing.
        """
        if isinstance(shifted := cast(Any, rescale), str):  # tensorboardX has no such argument
            dataformats, labels = shifted, labels if isinstance(dataformats, str) else dataformats
        given = (img_tensor, dataformats, box_tensor, labels)
        self._add(summaries.image_with_boxes, tag, global_step, walltime, *given)

    def add_video(
        self,
        tag: str,
        vid_tensor: Any,
        global_step: Any = None,
        fps: float = 4,
        walltime: float | None = None,
        dataformats: str = "NTCHW",
    ) -> None:
        self._add(Snapshots.video, tag, global_step, walltime, vid_tensor, fps, dataformats)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: Any = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        self._add(Snapshots.audio, tag, global_step, walltime, snd_tensor, sample_rate)

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: Any = None,
        tag: str = "default",
        metadata_header: Any = None,
    ) -> None:
        if label_img is not None:
            self._once.warn("label_img", "add_embedding() shows points, so label_img is left out")
        self._add(summaries.embedding, tag, global_step, None, mat, metadata)

    def add_mesh(
        self,
        tag: str,
        vertices: Any,
        colors: Any = None,
        faces: Any = None,
        config_dict: Any = None,
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        if colors is not None or faces is not None:
            self._once.warn("mesh", "add_mesh() shows the vertices, without colours and faces")
        self._add(summaries.mesh, tag, global_step, walltime, vertices)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Any = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        self._add(summaries.figure, tag, global_step, walltime, figure, close)

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """The text is shown as Markdown."""
        self._add(Snapshots.text, tag, global_step, walltime, text_string, True)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        scores = (labels, predictions, num_thresholds, weights)
        self._add(summaries.pr_curve, tag, global_step, walltime, *scores)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        curve = (true_positive_counts, false_positive_counts, precision, recall)
        self._add(summaries.raw_pr_curve, tag, global_step, walltime, *curve)

    add_custom_scalars = _undrawn("add_custom_scalars")
    add_custom_scalars_marginchart = _undrawn("add_custom_scalars_marginchart")
    add_custom_scalars_multilinechart = _undrawn("add_custom_scalars_multilinechart")
    add_graph = _undrawn("add_graph")
    add_onnx_graph = _undrawn("add_onnx_graph")
    add_openvino_graph = _undrawn("add_openvino_graph")
    add_tensor = _undrawn("add_tensor")

    def _open(self) -> Publisher:
        raise NotImplementedError

    def _add(self, take: Any, tag: Any, step: Any, walltime: Any, *what: Any) -> None:
        summaries.log(self._open(), take, tag, step, walltime, *what)

    def _add_row(
        self, main_tag: str, values: Any, step: Any, walltime: Any
    ) -> Iterable[tuple[str, Any]]:
        """Returns the points whose values are numbers, as floats or on their way from a device."""
        publisher = self._open()
        if not isinstance(values, Mapping):
            publisher.scalars(values)  # which rejects it
            return ()
        tags, numbers, types = to_row(values)
        names = [f"{main_tag}/{tag}" for tag in tags]
        bad = set(take_numbers(numbers, odd_positions(numbers, types)))
        for name in itertools.filterfalse(self._paneled.__contains__, names):
            self._paneled.add(name)
            publisher.style(name, panel=main_tag)
        points = list(zip(names, numbers, strict=True))
        if walltime is None:
            publisher.scalars(dict(points), step)
        else:
            for name, number in points:
                summaries.log_dated_scalar(publisher, name, number, step, walltime)
        return (point for at, point in enumerate(points) if at not in bad)

    def _add_result(self, name: Any, value: Any) -> None:
        publisher, results = self._open(), self._results
        api = adapter_api(publisher)
        try:
            result = to_name(name), to_float(value)
        except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
            api.reject("scalar", name, error)
            return
        if (points := api.points()) is None:
            return
        has_line = self._may_have_lines or points.kind_of(name) is not None
        if has_line and name not in results.placed:
            publisher.set_summary(dict([result]))
            return
        results.hold(*result)
        api.before_close(functools.partial(results.place, points))

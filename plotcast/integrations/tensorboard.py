"""A stand-in for `torch.utils.tensorboard.SummaryWriter`. It needs neither of the two."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from plotcast import notices
from plotcast.inputs.values import to_step
from plotcast.integrations import _summaries as summaries
from plotcast.integrations._adapting import FLUSH_SECONDS, run_named, to_setting
from plotcast.integrations._summaries import SummaryPublisher
from plotcast.publisher.publisher import Publisher

__all__ = ["SummaryWriter"]

_runs: dict[str, Callable[[], str]] = {}  # by directory: what gives the id of its newest writer


def _undrawn(method: str) -> Callable[..., None]:
    def warn(self: "SummaryWriter", *args: Any, **kwargs: Any) -> None:
        self._once.warn(method, f"SummaryWriter.{method}() cannot be drawn, so it does nothing")

    return warn


class SummaryWriter:
    """It records in `log_dir`, which also names the run. With `purge_step`, it continues that run.

    `max_queue`, `flush_secs` and `filename_suffix` have no effect.
    """

    def __init__(
        self,
        log_dir: Any = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        started = time.strftime("%b%d_%H-%M-%S")
        self.log_dir = log_dir or os.path.join("runs", f"{started}_{os.uname().nodename}{comment}")
        self.purge_step, self.max_queue = purge_step, max_queue
        self.flush_secs, self.filename_suffix = flush_secs, filename_suffix
        self._once = notices.Once()
        self._trials: list[dict[str, Any]] = []
        self._paneled: set[str] = set()
        self._name = self._place = os.fsdecode(self.log_dir)
        if "://" not in self._place:
            self._place = os.path.abspath(self._place)
            self._name = self._place.removeprefix(os.path.join(os.getcwd(), ""))
        self._publisher: SummaryPublisher | None = None
        self._has_opened = False
        self._open()

    @property
    def publisher(self) -> Publisher:
        """For the plots that TensorBoard does not have."""
        return self._open()

    def get_logdir(self) -> Any:
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        publisher, step = self._publisher or self._open(), 0 if global_step is None else global_step
        if walltime is None:
            publisher.scalar(tag, scalar_value, step)
        else:
            publisher.dated_scalar(tag, scalar_value, step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """The series `main_tag/tag`, on one panel."""
        if not isinstance(tag_scalar_dict, Mapping):
            self._open().scalars(tag_scalar_dict)  # which rejects it
            return
        for tag, value in tag_scalar_dict.items():
            if (name := f"{main_tag}/{tag}") not in self._paneled:
                self._paneled.add(name)
                self._open().style(name, panel=main_tag)
            self.add_scalar(name, value, global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """The config, and a row of the table `hparams`. The metrics are also series."""
        if not (isinstance(hparam_dict, Mapping) and isinstance(metric_dict, Mapping)):
            self._once.warn("hparams", "add_hparams() takes two dicts, so its values are left out")
            return
        self._open().set_config(hparam_dict)
        for name, value in metric_dict.items():
            self.add_scalar(name, value, global_step)
        trial = {"trial": run_name or len(self._trials) + 1, **hparam_dict, **metric_dict}
        self._trials.append({name: to_setting(name, value) for name, value in trial.items()})
        self._open().table("hparams", self._trials, 0 if global_step is None else global_step)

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
    ) -> None:
        """`rescale` has no effect, since a panel scales its images."""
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
        self._add(summaries.video, tag, global_step, walltime, vid_tensor, fps, dataformats)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: Any = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        self._add(summaries.audio, tag, global_step, walltime, snd_tensor, sample_rate)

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
        """Shown as Markdown."""
        self._add(summaries.text, tag, global_step, walltime, text_string)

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
    add_tensor = _undrawn("add_tensor")

    def flush(self) -> None:
        """Waits for the disk, at most 2 s. Scripts call this in their loops, so not for viewers."""
        if self._publisher is not None:
            self._publisher.flush_recording(FLUSH_SECONDS)

    def close(self) -> None:
        """A later call opens it again."""
        publisher, self._publisher = self._publisher, None
        if publisher is not None:
            publisher.close()

    def __enter__(self) -> "SummaryWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _add(self, take: Any, tag: Any, step: Any, walltime: Any, *what: Any) -> None:
        self._open().summary(take, tag, step, walltime, *what)

    def _open(self) -> SummaryPublisher:
        if self._publisher is None:
            is_remote = "://" in self._place
            if is_remote:
                self._once.warn("remote", f"cannot record in {self._place}; use a local log_dir")
            else:
                os.makedirs(self._place, exist_ok=True)  # scripts save their checkpoints there
            amendments: dict[str, Any] = {}
            if self._place in _runs:  # as in TensorBoard, it adds to the first and erases nothing
                amendments = {"run_id": _runs[self._place](), "replaces_nothing": True}
            if self.purge_step is not None and not self._has_opened:
                amendments |= {"resume": True, "purge_step": to_step(self.purge_step)}
            self._has_opened = True
            record = None if is_remote else self._place
            self._publisher = SummaryPublisher(run_named(self._name), record, **amendments)
            _runs[self._place] = self._publisher.id_getter()
        return self._publisher

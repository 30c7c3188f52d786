"""An output format for the logger of Stable-Baselines3."""

from collections.abc import Mapping
from typing import Any

from stable_baselines3.common import logger

from plotcast.integrations import _summaries as summaries
from plotcast.integrations._adapting import LazyPublisher, share_names
from plotcast.publisher.publisher import Publisher

__all__ = ["PlotcastOutputFormat"]


class PlotcastOutputFormat(logger.KVWriter):  # type: ignore[misc]
    """`model.set_logger(Logger(None, [PlotcastOutputFormat()]))`. `run` is a name or a Publisher;
    `options` are a Publisher's.
    """

    def __init__(self, run: "str | Publisher | None" = None, **options: Any) -> None:
        self._publisher = LazyPublisher(run, options)

    @property
    def publisher(self) -> Publisher:
        return share_names(self._publisher.get())

    def write(
        self, key_values: Mapping[str, Any], key_excluded: Mapping[str, Any], step: int = 0
    ) -> None:
        """Logs the values, but for those that are excluded from TensorBoard, such as the step."""
        row: dict[str, Any] = {}
        for name, value in key_values.items():
            if value is not None and {"tensorboard", "plotcast"}.isdisjoint(
                key_excluded.get(name) or ()
            ):
                self._log(name, value, step, row)
        if row:
            self.publisher.scalars(row, step)

    def close(self) -> None:
        self._publisher.flush()

    def _log(self, name: str, value: Any, step: int, row: dict[str, Any]) -> None:
        """Logs a value, or adds it to `row` if it is a scalar."""
        publisher = self.publisher
        if isinstance(value, logger.Video):
            publisher.video(name, value.frames, step, fps=value.fps, layout="NTCHW")
        elif isinstance(value, logger.Image):
            summaries.log(
                publisher, summaries.image, name, step, None, value.image, value.dataformats
            )
        elif isinstance(value, logger.Figure):
            summaries.log(publisher, summaries.figure, name, step, None, value.figure, value.close)
        elif isinstance(value, logger.HParam):  # its metrics only name lines, with made-up values
            publisher.set_config(value.hparam_dict)
        elif isinstance(value, str):
            publisher.text(name, value, step)
        elif any(side > 1 for side in getattr(value, "shape", ())):
            publisher.histogram(name, value, step)
        else:
            row[name] = value

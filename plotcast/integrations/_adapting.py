"""What the adapters for training frameworks share."""

import inspect
from collections.abc import Mapping
from typing import Any

import msgspec

from plotcast import environment
from plotcast.limits import MAX_NAME_LENGTH
from plotcast.plots.table import Cell
from plotcast.publisher.convert.tables import to_cell
from plotcast.publisher.convert.values import flatten, label_text
from plotcast.publisher.core import give_core
from plotcast.publisher.options import resolve_options
from plotcast.publisher.publisher import Publisher
from plotcast.store.identity import new_id
from plotcast.transport.network import Network

FLUSH_SECONDS = 2.0  # at the end of training, as at exit


class Mute(Publisher):
    """Its calls do nothing, as with PLOTCAST_DISABLE."""

    def __init__(self) -> None:
        options = resolve_options("mute", None, None, None, None, None, None, Network())
        give_core(self, new_id(), msgspec.structs.replace(options, disabled=True))


class LazyPublisher:
    """Made at first use, so that the ranks that never log do not show as workers."""

    def __init__(self, run: "str | Publisher | None", options: Mapping[str, Any]) -> None:
        if isinstance(run, Publisher) and options:
            raise TypeError(f"pass {', '.join(options)} to the Publisher itself")
        if not (run is None or isinstance(run, str | Publisher)):
            raise TypeError(f"run must be a name or a Publisher, not {type(run).__name__}")
        inspect.signature(Publisher).bind(**options)  # a typo shows now, not at the first step
        self._run, self._options = run, dict(options)

    def get(self, *, default_run: str | None = None, resume: bool = False) -> Publisher:
        """The arguments count only for the first call, and only where the user said nothing."""
        if not isinstance(self._run, Publisher):
            run = self._run or run_named(default_run)
            self._run = Publisher(run, **{"resume": resume or None, **self._options})
        return self._run

    def flush(self) -> None:
        if isinstance(self._run, Publisher):
            self._run.flush(FLUSH_SECONDS)


def run_named(default: str | None) -> str | None:
    """PLOTCAST_RUN wins over a name that an adapter has only derived."""
    return environment.text("run") or (default and label_text(default)[-MAX_NAME_LENGTH:]) or None


def log_settings(publisher: Publisher, settings: Mapping[str, Any]) -> None:
    if rows := [(name, to_setting(value)) for name, value in flatten(settings)]:
        publisher.table("hparams", rows, columns=("name", "value"))


def to_setting(value: Any) -> Cell:
    """A table's cell for any hyperparameter, which keeps no tensor alive."""
    cell = to_cell(value)
    return cell[:200] if isinstance(cell, str) else cell

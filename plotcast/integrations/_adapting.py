"""What the adapters for training frameworks share."""

import inspect
from collections.abc import Mapping
from typing import Any

import msgspec

from plotcast.inputs.secrets import masked_text, masked_value
from plotcast.inputs.values import flatten, label_text
from plotcast.limits import MAX_NAME_LENGTH
from plotcast.plots.table import Cell
from plotcast.publisher.convert.tables import to_cell
from plotcast.publisher.core import give_core
from plotcast.publisher.options import Options, resolve_options
from plotcast.publisher.publisher import Publisher
from plotcast.publisher.run.ending import FINISHED, UNKNOWN
from plotcast.store.attributes import Ending
from plotcast.store.identity import LONGEST_RUN_ID, digest, new_id
from plotcast.support import environment
from plotcast.transport.network import Network

FLUSH_SECONDS = 2.0  # at the end of training, as at exit


class Mute(Publisher):
    """Its calls do nothing, as with PLOTCAST_DISABLE."""

    def __init__(self) -> None:
        options = resolve_options(
            "mute", None, None, None, None, None, None, Network(), is_mute=True
        )
        give_core(self, new_id(), options)


class AmendedPublisher(Publisher):
    """`amendments` are Options that a Publisher's arguments cannot give."""

    def __init__(self, run: str | None, amendments: Mapping[str, Any], **options: Any) -> None:
        self._amendments = amendments
        super().__init__(run, **options)

    def _amended(self, options: Options) -> Options:
        return msgspec.structs.replace(options, **self._amendments)


class LazyPublisher:
    """Made at first use, so that the ranks that never log do not show as workers."""

    def __init__(self, run: "str | Publisher | None", options: Mapping[str, Any]) -> None:
        if isinstance(run, Publisher) and options:
            raise TypeError(f"pass {', '.join(options)} to the Publisher itself")
        if not (run is None or isinstance(run, str | Publisher)):
            raise TypeError(f"run must be a name or a Publisher, not {type(run).__name__}")
        inspect.signature(Publisher).bind(**options)  # a typo shows now, not at the first step
        self._run, self._options = run, dict(options)
        self._given = run, dict(options)
        self._has_trained = False

    def get(self, *, default_run: str | None = None) -> Publisher:
        """`default_run` counts only for the first call, and only where the user gave no name."""
        if not isinstance(self._run, Publisher):
            self._run = Publisher(self._run or run_named(default_run), **self._options)
        return self._run

    def start_over(self) -> bool:
        """Training begins at step 0. If it has trained before, that is another run: then True.

        A Publisher or an id that the user gave stands for one run, whatever is trained in it.
        """
        run, options = self._given
        if (
            not self._has_trained
            or isinstance(run, Publisher)
            or not isinstance(self._run, Publisher)
        ):
            return False
        if options.get("id") or environment.text("id"):
            return False
        self._run._core.leave()
        self._run, self._options, self._has_trained = run, options | {"resume": False}, False
        return True

    def begin_training(self) -> None:
        """Unless `end_training` follows, it has not finished, whatever the exit status is."""
        self._has_trained = True
        self._tell(UNKNOWN)

    def end_training(self, ending: Ending = FINISHED) -> None:
        """It stays open, since a test may follow."""
        self._tell(ending)
        self.flush()

    def continue_from(self, saved: object, *, default_run: str | None = None) -> None:
        """Training goes on from a checkpoint, in which `saved` is what `mark` gave, if it has that.

        What the user chose wins: an id, resume=False, or another name for the run.
        """
        if self._options.get("resume") is False:
            return
        name, run_id = saved if isinstance(saved, list) and len(saved) == 2 else (None, None)
        if run_id is None and not isinstance(self._run, Publisher):
            self._options.setdefault("resume", True)
        core = self.get(default_run=default_run)._core
        is_valid = isinstance(run_id, str) and 0 < len(run_id) <= LONGEST_RUN_ID
        if is_valid and core.sender and name == _digest_of(core.options.run):
            core.sender.run.continue_run(str(run_id))

    def mark(self, first_step: int | None = None) -> list[str]:
        """For a checkpoint: the run's name and id. `first_step` is the next to be logged."""
        core = self.get()._core
        if core.outbox.first_step is None:
            core.outbox.first_step = first_step
        return [_digest_of(core.options.run), core.run_id()]

    def flush(self) -> None:
        if isinstance(self._run, Publisher):
            self._run.flush(FLUSH_SECONDS)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Checkpoints of earlier releases lack some fields."""
        added = {"_given": (state["_run"], state["_options"]), "_has_trained": False}
        vars(self).update(added | state)

    def _tell(self, ending: Ending) -> None:
        if isinstance(self._run, Publisher):
            self._run._core.hear_trainer(ending)


def share_names(publisher: Publisher) -> Publisher:
    """Lets it use one name for several kinds, as the tool that it stands in for does."""
    if not (core := publisher._core).options.shares_names:
        core.options = msgspec.structs.replace(core.options, shares_names=True)
    return publisher


def run_named(default: str | None) -> str | None:
    """PLOTCAST_RUN wins over a name that an adapter has only derived."""
    return environment.text("run") or (default and label_text(default)[-MAX_NAME_LENGTH:]) or None


def _digest_of(name: str) -> str:
    return digest(name)[:8]


def log_settings(publisher: Publisher, settings: Mapping[str, Any]) -> None:
    """Into the config, and the table `hparams`."""
    publisher.set_config(settings)
    if rows := [(name, to_setting(name, value)) for name, value in flatten(settings)]:
        publisher.table("hparams", rows, columns=("name", "value"))


def to_setting(name: object, value: Any) -> Cell:
    """A table's cell for any hyperparameter, which keeps no tensor alive."""
    cell: Cell = masked_value(label_text(name), to_cell(value))
    return masked_text(cell)[:200] if isinstance(cell, str) else cell

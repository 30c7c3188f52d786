"""What the adapters share, and their one way into a Publisher beyond its public methods.

Stored checkpoints hold pickled adapters, which name `Mute`, `AmendedPublisher` and `LazyPublisher`
in this module, and their attributes. These names must stay.
"""

import contextlib
import inspect
import pickle
import weakref
from collections.abc import Callable, Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard

import msgspec

from plotcast.inputs.secrets import masked_text, masked_value
from plotcast.inputs.values import flatten, label_text
from plotcast.limits import MAX_NAME_LENGTH
from plotcast.plots.table import Cell
from plotcast.publisher import launchers
from plotcast.publisher.convert.tables import to_cell
from plotcast.publisher.core import give_core
from plotcast.publisher.monitor.process import this_monitor
from plotcast.publisher.options import Options, options_of
from plotcast.publisher.publisher import Publisher
from plotcast.publisher.run.ending import FINISHED, UNKNOWN
from plotcast.store.attributes import Ending
from plotcast.store.identity import LONGEST_RUN_ID
from plotcast.support import environment
from plotcast.support.ids import digest, new_id

if TYPE_CHECKING:
    from plotcast.publisher.model_watch import ModelWatch, WatchLogger

FLUSH_SECONDS = 2.0  # at the end of training, as at exit
_DESCRIBING = ("config", "tags")  # These arguments of a Publisher are no options.


class PointTaker(Protocol):
    """Takes points without holding on to the Publisher, so it works after that is dropped."""

    def kind_of(self, name: str) -> str | None: ...
    def put_point(self, name: str, step: int | None, value: float, moment: float, /) -> None: ...


class AdapterApi(Protocol):
    """All that an adapter may use beyond the public methods. `Core` explains the members."""

    @property
    def options(self) -> Options: ...
    @property
    def is_open(self) -> bool: ...

    # Logging
    def log(self, kind: str, name: Any, step: Any, *what: Any) -> None: ...
    def reject(self, kind: str, name: object, error: Exception) -> None: ...
    def alert(self, text: Any, step: Any, caller: FrameType) -> None: ...
    def watch(
        self, logger: "WatchLogger", model: Any, every: int, name: str, start: int
    ) -> "ModelWatch": ...
    def points(self) -> PointTaker | None: ...
    def config_adder(self) -> Callable[[Any], None]: ...
    def share_names(self) -> None: ...
    def claim_training_thread(self) -> None: ...
    def before_close(self, hand_in: Callable[[], None]) -> bool: ...
    def flush_to_disk(self, timeout: float) -> None: ...
    def finish_transfers(self) -> None: ...

    # Which run it is
    def continue_run(self, run_id: str) -> None: ...
    def begin_setup(self) -> None: ...
    def end_setup(self) -> None: ...
    def settle_run(self, first_step: int | None) -> str: ...
    def run_id_getter(self) -> Callable[[], str]: ...

    # How it goes and ends
    def expect_steps(self, total: object) -> None: ...
    def hear_trainer(self, ending: Ending) -> None: ...
    def close(self, error: BaseException | None) -> None: ...
    def leave(self) -> None: ...


def adapter_api(publisher: Publisher) -> AdapterApi:
    return publisher._core


class Mute(Publisher):
    """A Publisher whose calls do nothing, as with PLOTCAST_DISABLE."""

    def __init__(self) -> None:
        give_core(self, new_id(), options_of("mute", is_mute=True))


class AmendedPublisher(Publisher):
    """A Publisher with `amendments`: fields of its Options that no argument can set."""

    def __init__(self, run: str | None, amendments: Mapping[str, Any], **options: Any) -> None:
        self._amendments = amendments
        super().__init__(run, **options)

    def _amended(self, options: Options) -> Options:
        return msgspec.structs.replace(options, **self._amendments)


class LazyPublisher:
    """A trainer's Publisher, made at first use, so that only the ranks that log have one."""

    def __init__(self, run: "str | Publisher | None", options: Mapping[str, Any]) -> None:
        if isinstance(run, Publisher) and options:
            raise TypeError(f"pass {', '.join(options)} to the Publisher itself")
        if not (run is None or isinstance(run, str | Publisher)):
            raise TypeError(f"run must be a name or a Publisher, not {type(run).__name__}")
        inspect.signature(Publisher).bind(**options)  # a typo shows now, not at the first step
        self._run, self._options = run, dict(options)
        self._given = run, dict(options)
        self._has_trained = False
        self.watch_rank()

    def watch_rank(self) -> None:
        """Has this process watched if it is a rank, since most ranks never make a Publisher."""
        if not isinstance(self._run, Publisher):
            watch_rank(self._run, self._options)

    def get(self, *, default_run: str | None = None) -> Publisher:
        """`default_run` counts only for the first call, and only where the user gave no name."""
        if not isinstance(self._run, Publisher):
            self._run = Publisher(self._run or run_named(default_run), **self._options)
        return self._run

    @property
    def is_one_run(self) -> bool:
        """Whether the user gave a Publisher or an id, which is one run whatever is trained."""
        run, options = self._given
        return isinstance(run, Publisher) or bool(options.get("id") or environment.text("id"))

    @property
    def may_go_on(self) -> bool:
        """Whether there has been training, and the next may belong to another run."""
        return self._has_trained and isinstance(self._run, Publisher) and not self.is_one_run

    def start_over(self) -> bool:
        """Leaves the run if the next training needs its own, and returns whether it did."""
        if not self.may_go_on:
            return False
        adapter_api(self.get()).leave()
        run, options = self._given
        self._run, self._options, self._has_trained = run, options | {"resume": False}, False
        return True

    def renew(self) -> None:
        """Lets go of a closed Publisher, so that the next use makes one as the first did."""
        self._run, self._options = self._given[0], dict(self._given[1])

    def begin_training(self) -> None:
        """Keeps the run from counting as finished until `end_training`, whatever the exit is."""
        self._has_trained = True
        self._tell(UNKNOWN)

    def expect_steps(self, total: object) -> None:
        if isinstance(self._run, Publisher):
            adapter_api(self._run).expect_steps(total)

    def end_training(self, ending: Ending = FINISHED) -> None:
        """Notes how training ended. The Publisher stays open, since a test may follow."""
        self._tell(ending)
        self.flush()

    def continue_from(self, *saved: object, default_run: str | None = None) -> bool:
        """Continues the run of a checkpoint, and returns whether it left another run for that.

        `saved` has what `mark` gave the checkpoint, once for each adapter of its trainer. What the
        user chose wins: an id, resume=False, or another name for the run.
        """
        marks = [mark for mark in saved if _is_mark(mark)]
        has_left = False
        if marks and self.may_go_on:
            own_id = adapter_api(self.get()).run_id_getter()()
            has_left = all(run_id != own_id for _, run_id in marks) and self.start_over()
        if self._given[1].get("resume") is False:
            return has_left
        if not marks and not isinstance(self._run, Publisher):
            self._options.setdefault("resume", True)
        api = adapter_api(self.get(default_run=default_run))
        for name, run_id in marks:
            if name == _digest_of(api.options.run):
                api.continue_run(run_id)
        return has_left

    def mark(self, first_step: int | None = None) -> list[str]:
        """Settles the run, and returns what a checkpoint is to keep: its name's digest and its id.

        `first_step` is the next step to be logged.
        """
        api = adapter_api(self.get())
        return [_digest_of(api.options.run), api.settle_run(first_step)]

    def flush(self) -> None:
        if isinstance(self._run, Publisher):
            self._run.flush(FLUSH_SECONDS)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Fills in the attributes that older checkpoints lack."""
        added = {"_given": (state["_run"], state["_options"]), "_has_trained": False}
        vars(self).update(added | state)

    def _tell(self, ending: Ending) -> None:
        if isinstance(self._run, Publisher):
            adapter_api(self._run).hear_trainer(ending)


def watch_rank(run: str | None, arguments: Mapping[str, Any]) -> None:
    """Starts the monitor in a rank, which reports as a Publisher with those arguments would."""
    if launchers.world_size() < 2 or launchers.is_importing_main():
        return
    # Whatever is wrong with the arguments or the machine, rank 0's Publisher will say.
    with contextlib.suppress(Exception):
        options = options_of(run, **{k: v for k, v in arguments.items() if k not in _DESCRIBING})
        if not options.disabled:
            wants = {"stacks": options.stacks, "output": options.output, "code": options.code}
            may_publish = launchers.placement(may_wait=False).rank in (None, "0")
            this_monitor().watch_rank(pickle.dumps(options), wants, may_publish=may_publish)


def share_names(publisher: Publisher) -> Publisher:
    """Lets the Publisher use one name for several kinds, as the tool that it stands in for does."""
    adapter_api(publisher).share_names()
    return publisher


def run_named(default: str | None) -> str | None:
    """Returns the run's name. PLOTCAST_RUN wins over one that an adapter has only derived."""
    return environment.text("run") or (default and label_text(default)[-MAX_NAME_LENGTH:]) or None


def _is_mark(saved: object) -> TypeGuard[list[str]]:
    run_id = saved[1] if isinstance(saved, list) and len(saved) == 2 else None
    return isinstance(run_id, str) and 0 < len(run_id) <= LONGEST_RUN_ID


def _digest_of(name: str) -> str:
    return digest(name)[:8]


def log_settings(publisher: Publisher, settings: Mapping[str, Any]) -> None:
    """Puts a trainer's settings into the config, and into the table `hparams`."""
    publisher.set_config(settings)
    if rows := [(name, to_setting(name, value)) for name, value in flatten(settings)]:
        publisher.table("hparams", rows, columns=("name", "value"))


def log_settings_at_close(
    publisher: Publisher, known: Mapping[str, Any], held: Mapping[str, Any]
) -> None:
    """Adds what is left in `held` to the `known` settings, when the Publisher closes."""
    # The sender keeps this function, so it must not keep the Publisher from being collected.
    reference, add_config = weakref.ref(publisher), adapter_api(publisher).config_adder()

    def hand_in() -> None:
        with contextlib.suppress(ValueError):  # Settings that are too large must not stop a close.
            if held and (alive := reference()):
                log_settings(alive, {**known, **held})
            elif held:
                add_config(held)

    adapter_api(publisher).before_close(hand_in)


def to_setting(name: object, value: Any) -> Cell:
    """Returns a hyperparameter as a masked cell of a table, which keeps no tensor alive."""
    cell: Cell = masked_value(label_text(name), to_cell(value))
    return masked_text(cell)[:200] if isinstance(cell, str) else cell


class _Syncing:
    """A run of `wandb.init(sync_tensorboard=True)`, into which a SummaryWriter may log."""

    def __init__(self, publisher: Publisher, config: Mapping[str, Any]) -> None:
        self.publisher, self.config = weakref.ref(publisher), dict(config)
        self.directory: str | None = None


_syncing: list[_Syncing] = []


def sync_writers(publisher: Publisher, config: Mapping[str, Any]) -> None:
    _syncing[:] = [_Syncing(publisher, config)]


def synced_run(directory: str) -> tuple[Publisher | None, Mapping[str, Any] | None]:
    """Returns the Publisher for a writer of that directory, or else a config for its own run.

    Only the first directory joins the run, since writers for `train` and `val` use the same tags.
    """
    for syncing in _syncing:
        publisher = syncing.publisher()
        if publisher is not None and adapter_api(publisher).is_open:
            syncing.directory = syncing.directory or directory
            return (publisher, None) if syncing.directory == directory else (None, syncing.config)
    return None, None

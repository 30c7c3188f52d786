"""What lies under a Publisher's calls: its start, its children, and the guard around each value.

Stored checkpoints hold pickled Publishers, which name `_inherit` in this module. It must stay here.
"""

import contextlib
import functools
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from operator import index
from time import perf_counter, time
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, Protocol

import msgspec

from plotcast.inputs.configs import to_summary
from plotcast.inputs.secrets import masked_text
from plotcast.inputs.values import (
    PLAIN_NUMBERS,
    WIDE_ROW,
    Deferred,
    chosen,
    is_computing,
    label_text,
    odd_positions,
    to_float,
    to_name,
    to_row,
    to_step,
)
from plotcast.plots import StyleRule
from plotcast.plots.style import PLAIN, STYLES_NAME, Style, restyled
from plotcast.publisher import launchers, lifecycle
from plotcast.publisher.compiling import untraced
from plotcast.publisher.convert.snapshots import Snapshots
from plotcast.publisher.measuring import Hook, Totals
from plotcast.publisher.monitor.process import this_monitor
from plotcast.publisher.options import Options
from plotcast.publisher.rejections import Rejections
from plotcast.publisher.run.description import Description
from plotcast.publisher.run.ending import FINISHED, ending_at_close, ending_of, is_abandonment
from plotcast.publisher.run.exit_status import is_exiting
from plotcast.publisher.run.outcome import Outcome
from plotcast.publisher.run.settling import inherited_run_id, parent_entry
from plotcast.publisher.sending.outbox import Outbox, QueueFullError
from plotcast.publisher.sending.sender import Sender
from plotcast.store.activity import Alert, Place
from plotcast.store.attributes import Ending
from plotcast.support import notices
from plotcast.support.platforms import at_fork
from plotcast.support.signals import reraise_if_from_signal
from plotcast.support.stacks import frames_of, place_of

if TYPE_CHECKING:
    from plotcast.publisher.held import HeldRows
    from plotcast.publisher.model_watch import ModelWatch, WatchLogger

_LONGEST_ALERT, _ALERT_FRAMES = 500, 3

untraced(to_float)


@untraced
def row_of(values: Any) -> tuple[list[Any], list[Any], set[type]]:
    if type(values) is not dict and not isinstance(values, Mapping):
        raise ValueError("scalars() takes a dict of names and values")
    return to_row(values)


@untraced
def host_step(step: Any) -> int:
    """Converts for the hot path, and raises rather than wait for a device."""
    if is_computing(step):
        raise BlockingIOError
    return index(step)


class Owner(Protocol):
    """A Publisher, which this module cannot import."""

    _core: "Core"


@untraced
class Core:
    """The state of one Publisher in this process. Adapters use the part that `AdapterApi` names.

    Nothing that outlives the Publisher may refer to its Core, since the Core's collection is how
    plotcast learns that the Publisher was dropped.
    """

    def __init__(
        self, token: str, owner: int, options: Options, description: Description | None
    ) -> None:
        """`owner` is the Publisher's `id()`."""
        self._token, self._owner = token, owner
        self._reset(options, description)

    def _reset(self, options: Options, description: Description | None = None) -> None:
        self.options = options
        self._description = description or Description(None, ())
        self.outbox = Outbox(options.limits, wake=lambda: None)  # stands in until the start
        self.journal = self.outbox.journal
        self.sender: Sender | None = None
        self.held: HeldRows | None = None
        self._life: lifecycle.Life | None = None
        self._error_at_start = id(sys.exc_info()[1])
        self.totals = Totals(options.limits.plots)
        self._rejections = Rejections(options.strict)
        self._styles: dict[str, Style] = {}
        self._hooks: list[Hook] = []
        self._starting = threading.RLock()
        self._is_closed = options.disabled

    @property
    def is_open(self) -> bool:
        return not self._is_closed

    def start(self) -> Sender | None:
        """Returns the sender, which it starts if need be, or None if there can be none.

        A child process starts only at its first call, since most children never log.
        """
        with self._starting:
            if self.sender is None and not (self._is_closed or launchers.is_importing_main()):
                try:
                    self._attach(Outcome(self._owner, sys._getframe(1)))
                except Exception as error:  # noqa: BLE001 (out of descriptors or threads, say)
                    self._is_closed = True
                    reraise_if_from_signal(error)
                    notices.warn(f"cannot publish: {notices.describe(error)}; training goes on")
            return self.sender

    def log(self, kind: str, name: Any, step: Any, *what: Any) -> None:
        """Logs one value, or rejects it. Every logging call comes here, but for a usual scalar.

        For a scalar, `what` is the value, and perhaps a function that gives its time. For a plot
        object, it is a method of Snapshots or the like, and then that function's arguments.
        """
        if self.options.disabled:
            return
        try:
            if not (self.sender or self.start()) or not self.outbox.is_open:
                self.outbox.stats[kind].dropped += 1
                if self._is_closed:  # a sender that failed has made its one report
                    self._rejections.closed(kind, name)
                return
            plot_name = name
            # With the CPU's caches cold, checking a known name again adds 3% to an image's call.
            if not self.outbox.knows(name, step):
                plot_name = to_name(name)
                step = _scalar_step(step) if kind == "scalar" else _optional_step(step)
            if self.options.shares_names and kind != "style":
                plot_name = self._free_name(plot_name, kind)
            if kind == "scalar":
                self._put_point(plot_name, step, *what)
            elif kind == "style":
                self._put_style(plot_name, *what)
            else:
                started = perf_counter()
                plot, slot = what[0](self._snapshots, step or 0, *what[1:])
                seconds = perf_counter() - started
                self.outbox.put(plot_name, kind, plot, slot, step is not None, seconds)
        except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
            self.reject(kind, name, error)

    def log_row(
        self, names: list[Any], values: list[Any], types: set[type], step: Any
    ) -> Iterable[tuple[Any, Any, Any]]:
        """Logs what `to_row` returned, and returns the points that are left for `scalar`.

        Those are the few that are cheaper one by one, and those that it has to reject.
        """
        if self.options.disabled:
            return ()
        if not (self.sender or self.start()) or not self.outbox.is_open:
            return zip(names, values, itertools.repeat(step))
        try:
            return self._log_row(names, values, odd_positions(values, types), step)
        except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
            self.reject("scalar", names[0] if names else "", error)
            return ()

    def attend(self) -> None:
        """Passes on the news of a point. A scalar call does this if the journal `is_awaited`."""
        self.outbox.attend()
        if self.held and self.held.rows:
            self.held.glance()

    def flush(self, timeout: float) -> bool:
        if self._life is None:
            return not any(stats.dropped for stats in self.outbox.stats.values())
        return self._life.flush(timeout)

    def finish_transfers(self) -> None:
        """Waits for the values that a device has yet to deliver, as long as closing may."""
        if self._life:
            self._life.finish_transfers()

    def describe(self, what: Literal["config", "summary"], values: Any) -> None:
        if self.options.disabled:
            return
        try:
            if not (self.sender or self.start()) or not self.outbox.is_open:
                if not launchers.is_importing_main():
                    self._rejections.closed(what, what)
            elif what == "config":
                is_at_start = not self.outbox.has_logged
                self._description.add_config(values, is_at_start=is_at_start)
            else:
                self._description.add_summary(to_summary(values))
            self.outbox.alert()
        except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
            reraise_if_from_signal(error)
            self._rejections.reject(what, type(values).__name__, error)

    def alert(self, text: Any, step: Any, caller: FrameType) -> None:
        if self.options.disabled:
            return
        try:
            said = masked_text(label_text(text))[:_LONGEST_ALERT]
            if not (self.sender or self.start()) or not self.outbox.is_open:
                self._rejections.closed("alert", said)
            elif not self._description.has_alert(said):
                step = self._last_step() if step is None else to_step(step)
                place = Place(**place_of(frames_of(caller)[-_ALERT_FRAMES:]))
                self._description.add_alert(Alert(said, time(), place, step))
                self.outbox.alert()
        except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
            reraise_if_from_signal(error)
            self._rejections.reject("alert", type(text).__name__, error)

    def run_id(self) -> str:
        if self.sender is None and self.options.parent_id:  # a child need not publish to know it
            return inherited_run_id(self.options)
        sender = self.start()
        return sender.run_id() if sender else self.options.run_id or self._token[:12]

    def reject(self, kind: str, name: object, error: Exception) -> None:
        """Counts a value that was not logged, and warns or, with `strict`, raises."""
        reraise_if_from_signal(error)
        if self.options.disabled:
            return
        self._rejections.count(self.outbox, kind, name, error)

    def claim_training_thread(self) -> None:
        """Notes that this thread logs, which makes it one whose standstill is a hang."""
        if self._life:
            self._life.outcome.threads.add(threading.current_thread())
        if self.sender:
            self.sender.reports.note_logging_thread()

    def enter(self) -> None:
        """Notes that a `with` block begins. A process that dies inside one was killed."""
        if self._life:
            self._life.outcome.is_in_with_block = True
            self._life.review()

    def watch(
        self, logger: "WatchLogger", model: Any, every: int, name: str, start: int
    ) -> "ModelWatch":
        """Watches a torch module until the close, and logs what it sees through `logger`."""
        from plotcast.publisher.model_watch import ModelWatch

        watch = ModelWatch(
            logger, model, every, name, start, functools.partial(self.reject, "histogram")
        )
        self._remove_at_close(watch)
        return watch

    def watch_gc(self, shortest: float) -> Hook:
        from plotcast.publisher.monitor.gc_pauses import PauseMeter

        if (sender := self.start()) is None:
            return Hook()
        # The sender keeps these functions, so they must not keep this Core from being collected.
        outbox, totals, wake_sender = sender.outbox, self.totals, sender.wake

        def wake() -> None:
            if outbox.is_open:  # a forked child has closed it, and must not wake its parent
                wake_sender()

        def publish() -> None:
            for seconds, moment in meter.take():
                totals.add("gc", seconds)
                with contextlib.suppress(QueueFullError, ValueError):  # full, or the name is taken
                    outbox.put_point("time/gc", None, seconds, moment)
            if not outbox.is_open:
                meter.stop()

        meter = PauseMeter(shortest, wake)
        sender.chores.append(publish)
        self._remove_at_close(hook := Hook(meter.stop))
        return hook

    def _remove_at_close(self, hook: Hook) -> None:
        if self._is_closed:
            hook.remove()
        else:
            self._hooks.append(hook)

    def close(self, error: BaseException | None, caller: FrameType | None = None) -> None:
        """Closes the run. `error` is the exception that ends its work, if one does."""
        if is_abandonment(error):  # whatever gave the work up may have failed, or not
            self._end_logging()
            if self._life:
                self._life.drop()
        else:
            self._close(lambda: ending_of(error, caller))

    def close_by_call(self, caller: FrameType | None) -> None:
        """Closes the run for `close()`, whose caller may be an exit or exception handler."""
        error = sys.exc_info()[1]
        if id(error) == self._error_at_start:  # the run began inside this exception's handler
            error = None
        if self._life and is_exiting(caller):
            self._end_logging()
            lifecycle.close_at_exit(only=self._life)
        elif lifecycle.is_past_target():  # this child's `os._exit` is next, and will close it
            self._end_logging()
        elif is_abandonment(error):
            self.close(error)
        else:
            self._close(lambda: ending_at_close(error, caller))

    def leave(self) -> None:
        """Closes the run as one that was left open, for an adapter that goes on to the next."""
        self._end_logging()
        if self._life and self._life.sender.is_open:
            self._life.outcome.ask_tool()
            self._life.leave()
            self._life.sender.wait_closed()

    def hear_trainer(self, ending: Ending) -> None:
        """Takes a trainer's word: UNKNOWN as its training begins, and then how that ended."""
        if self._life:
            self._life.outcome.trainers_word = ending
            self._life.review()

    def expect_steps(self, total: object) -> None:
        """Takes the step at which a trainer means to end, if it is known."""
        if isinstance(total, int) and 0 < total < 2**62:
            self._description.set_total_steps(total)

    def share_names(self) -> None:
        """Lets one name serve several kinds of plot, as it may in other tools."""
        if not self.options.shares_names:
            self.options = msgspec.structs.replace(self.options, shares_names=True)

    def points(self) -> Outbox | None:
        """Returns where points go, for an adapter that must not keep the Publisher alive."""
        return sender.outbox if (sender := self.start()) else None

    def config_adder(self) -> Callable[[Any], None]:
        """Returns a function that adds late settings, and does not keep the Publisher alive."""
        return functools.partial(self._description.add_config, is_at_start=False)

    def before_close(self, hand_in: Callable[[], None]) -> bool:
        """Has `hand_in` called while values can still be logged. False if none can be now."""
        if sender := self.start():
            sender.before_close.append(hand_in)
        return sender is not None

    def flush_to_disk(self, timeout: float) -> None:
        if self._life:
            self._life.flush(timeout, viewers=False)

    def continue_run(self, run_id: str) -> None:
        """Acts as `id=` would have, unless the run is settled or has been given an id."""
        if self.sender:
            self.sender.run.continue_run(run_id)

    def begin_setup(self) -> None:
        """Leaves the run open to `continue_run`, whichever steps are logged until `end_setup`."""
        self.outbox.begin_setup()

    def end_setup(self) -> None:
        self.outbox.end_setup()

    def settle_run(self, first_step: int | None) -> str:
        """Returns the run's final id, as if `first_step` had been logged if no step has been."""
        if self.outbox.first_step is None:
            self.outbox.first_step = first_step
        return self.run_id()

    def run_id_getter(self) -> Callable[[], str]:
        """Returns a function that neither settles the run nor keeps the Publisher alive."""
        return self.sender.run.current_id if self.sender else self.run_id

    def pickled(self, kind: type[Owner]) -> tuple[Any, ...]:
        """Returns what `__reduce__` does. It settles the run, as the copy may leave this host."""
        settled = self.sender.run_id() if self.sender else self.options.run_id
        return _inherit, (kind, self._token, msgspec.structs.replace(self.options, run_id=settled))

    def continue_after_fork(self) -> None:
        was_closed = self._is_closed
        options = self.options
        if self.sender is not None:
            options = msgspec.structs.replace(options, run_id=self.sender.run.membership.run_id)
        self._reset(_for_child(options))
        self._is_closed = was_closed

    def _close(self, ending_by_call: Callable[[], Ending]) -> None:
        self._end_logging()
        if (life := self._life) is None:
            return
        if life.sender.is_open:
            ending = ending_by_call()
            life.close_as(life.outcome.mishap or ending if ending is FINISHED else ending)
        life.sender.wait_closed()

    def _end_logging(self) -> None:
        self._is_closed = True
        while self._hooks:
            self._hooks.pop().remove()

    def _attach(self, outcome: Outcome) -> None:
        asked = msgspec.structs.replace(self.options, is_experiment=outcome.trial.is_experiment)
        sender = Sender(asked, self._description, None if asked.parent else this_monitor())
        outbox, identity = sender.outbox, sender.identity
        self.options = msgspec.structs.replace(
            self.options,
            worker=sender.run.membership.worker,
            launch=identity.launch,
            parent_id=self.options.parent_id or identity.id,
        )
        largest_frame = self.options.limits.largest_frame
        self._snapshots = Snapshots(
            sender.slots, sender.copier, largest_frame, outbox.has_room_for_unbinned
        )
        self.outbox, self.journal, self.sender = outbox, outbox.journal, sender
        self._life = lifecycle.Life(sender, outcome, asked)
        weakref.finalize(self, self._life.drop).atexit = False

    def _put_point(
        self, name: str, step: Any, value: Any, clock: Callable[[], float] | None = None
    ) -> None:
        self.claim_training_thread()
        value = _transfers().take_number(value) if is_computing(value) else to_float(value)
        moment, is_here = (clock or time)(), type(value) is float and not is_computing(step)
        with self.outbox.lock:
            if is_here and not (self.held and self.held.has(name)):
                self.outbox.put_point(name, step, value, moment)
            else:
                self._held_rows().add_point(name, step, value, moment)
        if self.held:
            self.held.collect()

    def _log_row(
        self, names: list[Any], values: list[Any], odd: list[int], step: Any
    ) -> list[tuple[Any, Any, Any]]:
        """`odd` has the positions of the values that are no plain numbers."""
        moment = time()
        left: list[tuple[Any, Any]] = []
        if odd or is_computing(step):
            values.append(step)  # It shares the transfer, if it is on the device too.
            bad = _transfers().take_numbers(values, odd, also=[len(names)])
            step, left = values.pop(), [(names[at], values[at]) for at in bad]
            for at in reversed(bad):
                del names[at], values[at]
        try:
            step = _scalar_step(step)
        except Exception:  # noqa: BLE001 (`scalar` says what is wrong with it)
            reraise_if_from_signal()
        else:
            if not lifecycle.is_own_thread():
                self.claim_training_thread()
            has_coming = bool(odd) and not set(map(type, values)) <= PLAIN_NUMBERS
            with self.outbox.lock:
                if has_coming or is_computing(step) or (self.held and self.held.rows):
                    names, values, refused = self._held_rows().divert(names, values, step, moment)
                    left += refused
                names, values = self._put_row(names, values, step, moment)
            if self.held:
                self.held.collect()
        return [(*point, step) for point in (*zip(names, values, strict=True), *left)]

    def _put_row(
        self, names: list[Any], values: list[Any], step: Any, moment: float
    ) -> tuple[list[Any], list[Any]]:
        """Queues plain numbers as one row if it can, and returns those that it could not."""
        if len(names) < WIDE_ROW:
            return names, values
        if self.outbox.put_row(names, values, step, moment):
            return [], []
        # One bad name must not slow the others, which are known from their second time on.
        kind_of = self.outbox.kind_of
        known = [type(name) is str and kind_of(name) == "scalar" for name in names]
        if not all(known) and self.outbox.put_row(*chosen(names, values, known), step, moment):
            return chosen(names, values, [not is_known for is_known in known])
        return names, values

    def _held_rows(self) -> "HeldRows":
        """The caller must hold the outbox's lock."""
        if self.held is None:
            from plotcast.publisher.held import HeldRows

            assert self.sender is not None
            assert self._life is not None
            report = functools.partial(Rejections(is_late=True).count, self.outbox, "scalar")
            held = HeldRows(self.sender, self.options.limits.queue_bytes, report)
            self.sender.chores.append(held.tend)
            self.held = self._life.held = held
        return self.held

    def _last_step(self) -> int | None:
        with self.outbox.lock:
            step = self.held.last_step() if self.held else None
            return self.outbox.last_step() if step is None else step

    def _free_name(self, name: str, kind: str) -> str:
        is_taken = self.outbox.kind_of(name) not in (None, kind)
        return to_name(f"{name} ({kind})") if is_taken else name

    def _put_style(self, pattern: str, options: dict[str, Any]) -> None:
        with self.outbox.lock:
            known = self._styles.get(pattern, PLAIN)
            style = restyled(known, options)
            if style != known:  # so that it can be called in a loop
                rule = StyleRule(step=0, time=time(), pattern=pattern, style=style)
                self.outbox.put(STYLES_NAME, rule.kind, rule, None, has_step=False, seconds=0.0)
                self._styles[pattern] = style


@functools.cache
def _transfers() -> Any:
    """Imports the module when it is needed, which it is not for a job of plain numbers."""
    from plotcast.publisher import transfers

    return transfers


def _optional_step(step: Any) -> int | None:
    return None if step is None else to_step(step)


def _scalar_step(step: Any) -> Any:
    """Returns None, an int, or the Coming of a step that a device is computing."""
    if is_computing(step):
        _transfers().start_transfers(steps := [step], [0])
        if isinstance(steps[0], Deferred):
            return steps[0]
    return _optional_step(step)


_owners: "weakref.WeakValueDictionary[str, Owner]" = weakref.WeakValueDictionary()
# Kept between the tasks of a pool, so that a process is one worker and not one per task.
_unpickled: list[Owner] = []


def give_core(
    owner: Owner, token: str, options: Options, description: Description | None = None
) -> None:
    """Gives a new Publisher its Core. `token` is the same in every process that inherits it."""
    if launchers.is_importing_main() and not options.parent and (parent := parent_entry(options)):
        # A spawned child runs its parent's script again, and so makes each global Publisher again.
        options = msgspec.structs.replace(
            options,
            worker=parent.identity.worker,
            launch=parent.identity.launch,
            parent_id=parent.id,
            run_id=parent.run_id,
        )
        options, description = _for_child(options), None
    owner._core = Core(token, id(owner), options, description)
    _owners[token] = owner


def _for_child(options: Options) -> Options:
    parent = options.parent or options.worker
    network = msgspec.structs.replace(options.network, listen=None)  # the parent has the port
    return msgspec.structs.replace(
        options, worker=f"{parent}.{os.getpid()}", parent=parent, viewer=None, network=network
    )


def _inherit(kind: type[Owner], token: str, options: Options) -> Owner:
    """Unpickles a Publisher: as itself in a process that has it, and else as a child's."""
    owner = _owners.get(token)
    if owner is None:
        owner = kind.__new__(kind)
        give_core(owner, token, _for_child(options))
        _unpickled.append(owner)
    return owner


def _after_fork() -> None:
    for owner in list(_owners.values()):
        owner._core.continue_after_fork()


at_fork(after_in_child=_after_fork)

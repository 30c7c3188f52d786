"""What runs the code that makes a Publisher: a sweep tool, a pool, a task or a thread.

One process may do many pieces of work, and then its exit status says nothing about any of them. So
the stack is searched for the function with which a known tool runs one piece. Those functions are
private, and a tool that has changed them is simply not recognised.
"""

import contextlib
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from plotcast.publisher.launchers import is_ray_worker
from plotcast.publisher.places import outwards_from
from plotcast.publisher.run.ending import FINISHED, ending_of, is_abandonment
from plotcast.store.attributes import Ending

Ask = Callable[[], Ending | None]
"""Returns how the piece of work ended, or None if it has not."""

_POOLS = ("multiprocessing.pool", "concurrent.futures.process", "joblib.")


class Trial(NamedTuple):
    ask: Ask | None = None
    is_one_of_many: bool = False
    """Its process's exit status is not its own."""
    is_experiment: bool = False
    """It is one of a sweep or a pool, and so never the restart of another."""
    is_interactive: bool = False
    """It runs in a notebook or at a prompt, whose exit may be days away."""
    is_terminated: bool = False
    """Its process usually ends by a signal, however its work went."""


def trial_at(frame: FrameType | None, tell: Callable[[Ending], None]) -> Trial:
    """The innermost tool counts. One that offers a callback calls `tell` instead of being asked."""
    if is_ray_worker():
        return Trial(is_one_of_many=True)
    with contextlib.suppress(Exception):
        _follow_asyncio_task(tell)
    for outer in outwards_from(frame):
        if read := _TOOLS.get((outer.f_globals.get("__name__"), outer.f_code.co_name)):
            with contextlib.suppress(Exception):
                return read(outer, tell)
    return Trial(is_interactive=hasattr(sys, "ps1"))


def is_pool(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_POOLS)


def _hydra(frame: FrameType, tell: object) -> Trial:
    result = frame.f_locals["ret"]
    is_sweep = result.hydra_cfg.hydra.mode.name == "MULTIRUN"

    def ask() -> Ending | None:
        if result.status.name == "UNKNOWN":
            return None
        return ending_of(result._return_value) if result.status.name == "FAILED" else FINISHED

    return Trial(ask, is_one_of_many=is_sweep, is_experiment=is_sweep)


def _optuna(frame: FrameType, tell: object) -> Trial:
    """It keeps no trial's exception, and holding this frame would keep the trial's model alive."""
    trial = frame.f_locals["trial"]
    storage, number, key = trial.study._storage, trial.number, trial._trial_id

    def ask() -> Ending | None:
        state = storage.get_trial(key).state.name
        if state == "PRUNED":
            return Ending(outcome="interrupted", text="Optuna pruned it", time=time.time())
        if state == "FAIL":
            text = f"an error that Optuna has logged for trial {number}"
            return Ending(outcome="failed", text=text, time=time.time())
        return FINISHED if state == "COMPLETE" else None

    return Trial(ask, is_one_of_many=True, is_experiment=True)


def _thread_pool(frame: FrameType, tell: Callable[[Ending], None]) -> Trial:
    frame.f_locals["self"].future.add_done_callback(lambda done: tell(ending_of(done.exception())))
    return Trial(is_experiment=True)


def _thread(frame: FrameType, tell: object) -> Trial:
    """If it raises, `threading.excepthook` has told so before it counts as ended."""
    thread = threading.current_thread()

    def ask() -> Ending | None:
        is_watched = threading.excepthook.__module__.startswith("plotcast.")
        return FINISHED if is_watched and not thread.is_alive() else None

    return Trial(ask)


def _pool(frame: FrameType, tell: object) -> Trial:
    return Trial(is_one_of_many=True, is_experiment=True)


def _terminated_pool(frame: FrameType, tell: object) -> Trial:
    is_process = threading.current_thread() is threading.main_thread()
    return Trial(is_one_of_many=True, is_experiment=True, is_terminated=is_process)


def _test(frame: FrameType, tell: object) -> Trial:
    return Trial(is_one_of_many=True)


def _follow_asyncio_task(tell: Callable[[Ending], None]) -> None:
    def report(task: Any) -> None:
        # `exception()` would count as retrieving it, and so silence asyncio's own complaint.
        if not (task.cancelled() or is_abandonment(task._exception)):
            tell(ending_of(task._exception))

    # A notebook runs each cell in a task of its own.
    if "asyncio" in sys.modules and "ipykernel" not in sys.modules:
        sys.modules["asyncio"].current_task().add_done_callback(report)


_TOOLS: dict[tuple[str | None, str], Callable[[FrameType, Callable[[Ending], None]], Trial]] = {
    ("hydra.core.utils", "run_job"): _hydra,
    ("optuna.study._optimize", "_run_trial"): _optuna,
    ("concurrent.futures.thread", "run"): _thread_pool,
    ("concurrent.futures.process", "_process_worker"): _pool,
    ("joblib.externals.loky.process_executor", "_process_worker"): _pool,
    ("joblib.parallel", "_get_sequential_output"): _pool,
    ("multiprocessing.pool", "worker"): _terminated_pool,
    ("multiprocessing.process", "_bootstrap"): lambda frame, tell: Trial(),
    ("threading", "_bootstrap_inner"): _thread,
    ("IPython.core.interactiveshell", "run_code"): lambda frame, tell: Trial(is_interactive=True),
    ("_pytest.runner", "call_and_report"): _test,
}

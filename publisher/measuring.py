"""What the calls that measure return: the Timer of `timed`, and the Hook of the two watches."""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar, cast

import msgspec

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Self = TypeVar("_Self", bound="Hook")


class Hook:
    """What `watch` and `watch_gc` return.

    It stays in place until `remove()`, the end of its `with` block, or the Publisher's close.
    """

    def __init__(self, *removals: Callable[[], None]) -> None:
        self._removals = list(removals)

    def remove(self) -> None:
        """Stop watching. Calling it again does nothing."""
        while self._removals:
            self._removals.pop()()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class Timing(msgspec.Struct, frozen=True):
    """All that was timed under one name, in seconds."""

    count: int = 0
    total: float = 0.0
    longest: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / max(1, self.count)


_NOTHING = Timing()


class Totals:
    """The Timing of each name, for `Publisher.timings`. Names past the limit are not counted."""

    def __init__(self, most_names: int) -> None:
        self._most_names = most_names
        self._timings: dict[str, Timing] = {}
        self._lock = threading.RLock()  # re-entrant, as a signal handler may time something too

    def add(self, name: str, seconds: float) -> None:
        with self._lock:
            known = self._timings.get(name, _NOTHING)
            if known.count or len(self._timings) < self._most_names:
                longest = max(known.longest, seconds)
                self._timings[name] = Timing(known.count + 1, known.total + seconds, longest)

    def copy(self) -> dict[str, Timing]:
        return self._timings.copy()


class Timer:
    """One Timer may be open several times at once, in any threads and tasks."""

    def __init__(self, report: Callable[[float], None]) -> None:
        self._report = report
        self._starts: dict[object, list[float]] = {}

    def __enter__(self) -> None:
        self._starts.setdefault(_flow(), []).append(perf_counter())

    def __exit__(self, *exception: object) -> None:
        ended, flow = perf_counter(), _flow()
        if flow not in self._starts:  # a generator may be resumed by another thread
            flow = next(reversed(self._starts.copy()))
        started = self._starts[flow].pop()
        if not self._starts[flow]:
            del self._starts[flow]
        self._report(ended - started)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()

    def __call__(self, function: _Function) -> _Function:
        """A generator is timed from its first item to its end."""
        report = self._report  # each call has its own Timer, since generators interleave

        def plain(*args: Any, **kwargs: Any) -> Any:
            with Timer(report):
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with Timer(report):
                return (yield from function(*args, **kwargs))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with Timer(report):
                return await function(*args, **kwargs)

        async def async_generator(*args: Any, **kwargs: Any) -> Any:
            items = function(*args, **kwargs)
            with Timer(report), contextlib.suppress(StopAsyncIteration):
                async with contextlib.aclosing(items):
                    item = await anext(items)
                    while True:
                        try:
                            sent = yield item
                        except GeneratorExit:
                            raise
                        except BaseException as error:  # noqa: BLE001 (the inner generator decides)
                            item = await items.athrow(error)
                        else:
                            item = await items.asend(sent)

        wrappers: dict[Callable[[object], bool], Callable[..., Any]] = {
            inspect.isasyncgenfunction: async_generator,
            inspect.iscoroutinefunction: coroutine,
            inspect.isgeneratorfunction: generator,
        }
        wrapper = next((timed for fits, timed in wrappers.items() if fits(function)), plain)
        return cast(_Function, functools.wraps(function)(wrapper))


def _flow() -> object:
    """Returns the asyncio task that is running, or else the thread's id."""
    asyncio = sys.modules.get("asyncio.tasks")
    with contextlib.suppress(RuntimeError, AttributeError):  # no loop, or it is being imported
        if asyncio and (task := asyncio.current_task()):
            return task
    return threading.get_ident()

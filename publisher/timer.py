"""`Publisher.timed`: a context manager that is also a decorator."""

import functools
import inspect
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Timer:
    def __init__(self, report: Callable[[float], None]) -> None:
        self._report = report
        self._starts: list[float] = []

    def __enter__(self) -> None:
        self._starts.append(perf_counter())

    def __exit__(self, *exception: object) -> None:
        self._report(perf_counter() - self._starts.pop())

    def __call__(self, function: _Function) -> _Function:
        # Each call has its own Timer, since calls can overlap.
        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            with Timer(self._report):
                return function(*args, **kwargs)

        @functools.wraps(function)
        async def timed_async(*args: Any, **kwargs: Any) -> Any:
            with Timer(self._report):
                return await function(*args, **kwargs)

        return cast(_Function, timed_async if inspect.iscoroutinefunction(function) else timed)

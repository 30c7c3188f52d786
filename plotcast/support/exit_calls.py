"""Wraps `sys.exit` and `os._exit`, so that plotcast learns the exit status. Both still exit.

They are wrapped when plotcast is imported. The first Publisher would be too late, because
`sys.exit(main())` looks the function up before `main` runs.
"""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

listeners: dict[str, list[Callable[[Any, FrameType | None], None]]] = {"exit": [], "_exit": []}
"""The listeners for each function's name, which are given the argument and the calling frame.

As with `atexit`, the one that was added last is called first.
"""


def wrap_exits() -> None:
    _wrap(sys, "exit")
    _wrap(os, "_exit")


def _wrap(module: ModuleType, name: str) -> None:
    original = getattr(module, name)

    @functools.wraps(original)
    def announcing(*arguments: Any, **named: Any) -> Any:
        for listener in reversed(listeners[name]):
            with contextlib.suppress(Exception):  # the job must get its exit, whatever happens here
                listener([*arguments, *named.values(), None][0], sys._getframe().f_back)
        return original(*arguments, **named)

    announcing.__module__ = module.__name__  # where pickle looks for it
    setattr(module, name, announcing)

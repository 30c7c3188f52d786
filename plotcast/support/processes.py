"""Starts plotcast's own processes, which must not import from the user's working directory.

A user's `statistics.py` there would otherwise stand in for the standard library's.
"""

import os
import sys

_ROOT = os.path.abspath(os.path.join(__file__, os.pardir, os.pardir, os.pardir))
# `python -P` needs 3.11. plotcast's own place comes last, in case it is not installed.
_PRELUDE = f"import sys; sys.path[:] = [*filter(None, sys.path), {_ROOT!r}]\n"
_RUN = "import runpy; runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"


def python_command(code: str) -> list[str]:
    return [sys.executable, "-c", _PRELUDE + code]


def module_command(module: str, *arguments: str) -> list[str]:
    return [*python_command(_RUN), module, *arguments]


def is_own_command(words: list[str]) -> bool:
    """Tells whether that is the command of a helper, also one of another installation."""
    return any(word.startswith(_PRELUDE.partition(repr(_ROOT))[0]) for word in words[:3])

"""Notes each variable that the job sets beside its log, so that the log's readers can mask it.

A job may load a token into its environment, print it and be killed, all before the monitor's next
look. So the note is written within the call, by wrapping `os.putenv`, which `os.environ` calls.
A value past the limits below gets no note. It is masked unless the job dies before that look.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

from plotcast.support import monitor_folders
from plotcast.support.signals import reraise_if_from_signal

_SHORTEST = 8  # No shorter value is remembered as a secret.
# A job may set a variable to something new at every step, or in each of its loader's workers.
_MOST_NAMES, _MOST_VALUES, _MOST_BYTES = 1024, 256, 4 * 2**20


class VariableNotes:
    def __init__(self, is_wanted: Callable[[], bool]) -> None:
        """Wraps `os.putenv` for good, so make only one."""
        self._is_wanted, self._path = is_wanted, ""
        self._noted: dict[bytes, set[int]] = {}
        original = os.putenv

        @functools.wraps(original)
        def putenv(name: Any, value: Any, /) -> None:
            original(name, value)
            if self._path and self._is_wanted():
                self._note(os.fsencode(name), os.fsencode(value))

        putenv.__module__ = os.__name__  # where pickle looks for it
        os.putenv = putenv

    def lead_to(self, folder: str | None) -> None:
        self._path = os.path.join(folder, monitor_folders.SECRETS) if folder else ""
        self._noted = {}

    def _note(self, name: bytes, value: bytes) -> None:
        has_room = name in self._noted or len(self._noted) < _MOST_NAMES
        if not (has_room and len(value) >= _SHORTEST):
            return
        noted = self._noted.setdefault(name, set())
        if hash(value) in noted or len(noted) >= _MOST_VALUES:
            return
        noted.add(hash(value))
        try:
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
            try:
                if os.fstat(descriptor).st_size + 2 * len(value) < _MOST_BYTES:
                    os.write(descriptor, f"={(name + b'=' + value).hex()}\n".encode())
            finally:
                os.close(descriptor)
        except OSError:
            reraise_if_from_signal()

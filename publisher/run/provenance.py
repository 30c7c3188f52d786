"""Where a run came from: its command, its code and its libraries, but not its environment."""

import contextlib
import os
import shlex
import sys
import time
from collections.abc import Callable
from typing import Any

from plotcast.inputs.secrets import known_count, masked_arguments
from plotcast.inputs.values import label_text

_LONGEST_COMMAND = 32_000
_GIT_SECONDS = 30.0
_SIGTERM = 15  # the `signal` module is slow to import
# The shell leaves this running and exits, so the job has no child of ours to find in os.wait().
# The last answer may take long in a large repository, so each is printed as soon as it is known.
_ASK_GIT = """(
    cd "$0" && git rev-parse --git-dir >/dev/null || exit
    echo "commit $(git rev-parse -q --verify HEAD)"
    echo "branch $(git symbolic-ref -q --short HEAD)"
    changes=$(git --no-optional-locks -c core.fsmonitor=false status --porcelain -uno) &&
    echo "dirty ${changes:+yes}"
) 2>/dev/null </dev/null &"""


class Provenance:
    """Collects the facts in the background, so that neither git nor masking delays the job."""

    def __init__(
        self, host: str, versions: Callable[[], dict[str, str]], *, asks_git: bool
    ) -> None:
        self._versions = versions
        self.facts: dict[str, Any] = {
            "command": None,
            "directory": None,
            "hosts": [host],
            "python": sys.version.partition(" ")[0],
            "versions": versions(),
            "git": None,
        }
        """The dict is replaced whenever a fact changes, which is how the sender notices."""
        self._arguments = _arguments()
        self._masked_with: int | None = None
        self._pipe: int | None = None
        self._said, self._group, self._asked_at = b"", 0, time.monotonic()
        with contextlib.suppress(OSError, NotImplementedError):
            self.facts["directory"] = label_text(directory := os.getcwd())
            script = (
                os.path.abspath(sys.argv[0]) if sys.argv and sys.argv[0].endswith(".py") else ""
            )
            is_own = script and "-packages" not in script
            places = [os.path.dirname(script), directory] if is_own else [directory]
            if asks_git and (place := next(filter(_is_in_repository, places), None)):
                self._ask_git(place)

    @property
    def is_waiting(self) -> bool:
        return self._pipe is not None

    def refresh(self) -> None:
        """Take in git's answers, and the frameworks that were imported since. It never waits."""
        facts = self.facts | {"versions": self._versions()}
        # A config may tell only later that a word of the command is a secret.
        if facts["command"] is None or self._masked_with not in (None, known_count()):
            self._masked_with = known_count()
            words = masked_arguments(list(map(label_text, self._arguments)))
            facts["command"] = shlex.join(words)[:_LONGEST_COMMAND]
        if self._pipe is not None:
            with contextlib.suppress(BlockingIOError):
                while said := os.read(self._pipe, 4096):
                    self._said += said
                self._group = 0
                self.close()
            if time.monotonic() - self._asked_at > _GIT_SECONDS:
                self.close()
            lines = label_text(self._said).split("\n")[:-1]
            if answers := dict(line.partition(" ")[::2] for line in lines):
                facts["git"] = {
                    "commit": answers.get("commit") or None,
                    "branch": answers.get("branch") or None,
                    "dirty": bool(answers["dirty"]) if "dirty" in answers else None,
                }
        if facts != self.facts:
            self.facts = facts

    def close(self) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe is not None:
            with contextlib.suppress(OSError):
                while self._group and os.read(pipe, 4096):
                    pass
                self._group = 0  # it has ended, and its id may have been reused
            if self._group:
                with contextlib.suppress(OSError):
                    os.killpg(self._group, _SIGTERM)
            os.close(pipe)

    def _ask_git(self, directory: str) -> None:
        """Starts git by posix_spawn, which copies no memory and runs no fork handler."""
        pipe, theirs = os.pipe()
        try:
            self._group = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", _ASK_GIT, directory],
                os.environ,
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, theirs, 1),
                    (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
                ],
                setpgroup=0,
            )
        except BaseException:
            os.close(pipe)
            raise
        finally:
            os.close(theirs)
        os.set_blocking(pipe, False)
        self._pipe = pipe
        os.waitpid(self._group, 0)


def _arguments() -> list[str]:
    words = list(sys.orig_argv or sys.argv)
    if sys.argv[:1] == ["-c"] and len(words) > len(sys.argv):
        words[-len(sys.argv)] = "…"  # the program itself, which may hold anything
    return words


def _is_in_repository(directory: str) -> bool:
    while not os.path.exists(os.path.join(directory, ".git")):
        if directory == (directory := os.path.dirname(directory)):
            return False
    return True

"""What plotcast tells its user.

This goes through `logging`, not `warnings`, since `-W error` must not end a training job.
"""

import contextlib
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import logging

_MAX_SUBJECTS = 1000


def _logger() -> "logging.Logger":
    import logging

    return logging.getLogger("plotcast")


def inform(text: str) -> None:
    # If the job has not imported logging, which is slow, it cannot have asked for this level.
    if "logging" in sys.modules:
        _logger().info("plotcast: %s", text)


def tell(text: str) -> None:
    """Prints what the user must see although nothing is wrong. A closed terminal is ignored."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        # It is one write, so that the job's output cannot split the line.
        sys.stderr.write(f"plotcast: {text}\n")
        sys.stderr.flush()


def warn(text: str, error: BaseException | None = None) -> None:
    _logger().warning("plotcast: %s", text, exc_info=error)


def printable(text: str) -> str:
    """Escapes control characters, so that foreign text can neither steer a terminal nor hide."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def describe(error: BaseException, mask: Callable[[str], str] = str) -> str:
    """Returns an error's type and text, cut short.

    For an error in the user's code, pass the function that masks secrets. It must see the text
    before the cut.
    """
    return printable(mask(f"{type(error).__name__}: {error}")[:500])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listed(texts: Sequence[str], most: int) -> str:
    return ", ".join([*texts[:most], "…"] if len(texts) > most else texts)


def shortened(text: str, length: int) -> str:
    """Takes out the middle of a text that is too long."""
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-length // 2 :]}"


class Once:
    """Warns only once about each subject."""

    def __init__(self) -> None:
        self._subjects: set[Hashable] = set()

    def warn(self, subject: Hashable, text: str) -> bool:
        """Returns True if the subject was new, and so the warning was given."""
        if subject in self._subjects or len(self._subjects) >= _MAX_SUBJECTS:
            return False
        self._subjects.add(subject)
        warn(text)
        if len(self._subjects) == _MAX_SUBJECTS:
            warn("further warnings of this sort are only counted; see stats()")
        return True

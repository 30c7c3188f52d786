"""Reads a file of checks."""

import re
from pathlib import Path

from plotcast.analysis.expressions.parser import parse_condition
from plotcast.analysis.expressions.syntax import Expression
from plotcast.importers.text import decoded
from plotcast.support.notices import printable

_LARGEST_FILE = 1 << 20


def read_checks(path: Path, *, has_baseline: bool = False) -> list[Expression]:
    """One on each line. Raises ValueError."""
    shown = printable(str(path))
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ValueError(f"cannot read {shown}: {error.strerror}") from None
    not_text = ValueError(f"{shown} is not a list of checks; save it as plain text, in UTF-8")
    try:
        text = decoded(data)
    except UnicodeDecodeError:
        raise not_text from None
    if len(data) > _LARGEST_FILE or "\0" in text:
        raise not_text
    checks = [
        parse_condition(line, f"{shown}, line {number}, ", has_baseline=has_baseline)
        for number, raw in enumerate(re.split(r"\r\n|\r|\n", text), 1)
        # A file that was joined from others has their byte order marks inside.
        if (line := raw.replace("\ufeff", "").rstrip("\x1a")).strip()
        and not line.lstrip().startswith("#")
    ]
    if not checks:
        raise ValueError(f"{shown} has no checks; write one on each line, such as finite(*)")
    return checks

"""Reads the dates in a table, where they can mean only one moment."""

import contextlib
import re
from collections.abc import Iterable
from datetime import datetime, tzinfo

from dateutil import parser, tz

_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[+-]\d\d:?\d\d)?")
# A date has a long year and either two more numbers after it, or a day and the month's name. The
# library would also make something of a short year, or of further numbers.
_DATE = re.compile(r"\D*(?:\d{4}[-./ ]+\d\d?[-./ ]+\d\d?|\d{4}\D+\d\d?|\d\d?\D+\d{4})\D*")
_YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)[-./ ]+(\d\d?)[-./ ]+(\d{4}|\d\d)(?![\d:])")
# The library fills in what a date lacks. So one that is whole reads the same with both of these.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 2))


class AmbiguousDateError(Exception):
    """A date's numbers can be in several orders, and nothing in its column says which."""


class DateNotation:
    """Learns whether days come first from dates like 14/03/2026, to read those like 04/03/2026."""

    def __init__(self) -> None:
        self._day_places: set[int] = set()

    def fits(self, cells: Iterable[object]) -> bool:
        """Learns from these cells, and returns False if they showed a new day-month order."""
        known = len(self._day_places)
        for cell in cells:
            if isinstance(cell, str) and (date := _YEAR_LAST.search(cell)) and len(date[3]) == 4:
                self._day_places |= {place for place in (1, 2) if int(date[place]) > 12}
        return len(self._day_places) == known

    def read(self, text: str) -> float | None:
        """Returns Unix seconds, or None if the text is no whole date. Raises AmbiguousDateError."""
        with contextlib.suppress(ValueError, OverflowError, OSError):
            return datetime.fromisoformat(text).timestamp()  # It is far quicker.
        text = _YEAR_LAST.sub(self._year_first, text, count=1)
        if len(text) < 100 and _DATE.fullmatch(_CLOCK.sub(" ", text, count=1)):
            with contextlib.suppress(ValueError, ArithmeticError, OSError):
                one, other = (parser.parse(text, default=d, tzinfos=_zone) for d in _DEFAULTS)
                return one.timestamp() if one == other else None
        return None

    def _year_first(self, date: re.Match[str]) -> str:
        places = self._day_places if int(date[1]) != int(date[2]) else {1}
        if len(places) != 1 or len(date[3]) < 4:
            raise AmbiguousDateError
        (day,) = places
        return f"{date[3]}-{date[3 - day]}-{date[day]}"


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Refuses a zone's abbreviation, since one such as CST stands for several."""
    if name and offset is None:
        raise ValueError(name)
    return None if offset is None else tz.tzoffset(name, offset)

"""Cuts long names so that those which differ still look different."""

import bisect
import functools
import re
from collections.abc import Iterable

_WORD = re.compile(r"[^\W_]+(?:\.\d+)?")
_NUMBER = re.compile(r"(?<![^\W_])\d+(?:[.,]\d+)*(?:e[-−+]?\d+)?(?![^\W_])")
# Of a word with more characters than this, only those around a difference are kept.
_LONGEST_WORD = 12
# Names that differ within so many characters of an end still differ after a plain cut.
_ENDS = 4

Places = tuple[int, ...]
"""The positions of the characters at which a text differs from others."""


@functools.lru_cache(maxsize=1024)
def cut(text: str, keep: int, places: Places = ()) -> str:
    """Cuts a text to about `keep` characters.

    It keeps the words at `places`, and spends the remaining room on the text's two ends.
    """
    if keep >= len(text):
        return text
    if not places:
        ends = {*range((keep + 1) // 2), *range(len(text) - keep // 2, len(text))}
        return _with_gaps(text, ends, places)
    words = [range(*word.span()) for word in _WORD.finditer(text)]

    def urgency(index: int) -> float:
        distance = min(abs(index - place) for place in places)
        own = next((word for word in words if index in word), range(index, index + 1))
        if distance < _LONGEST_WORD and any(place in own for place in places):
            return distance - _LONGEST_WORD
        return min(index, len(text) - 0.5 - index, 3 * distance)

    return _with_gaps(text, set(sorted(range(len(text)), key=urgency)[:keep]), places)


def _with_gaps(text: str, kept: set[int], places: Places) -> str:
    """Shows the kept characters. A number is whole or left out, since a part reads as another."""
    room, telling = len(kept), {0, len(text) - 1, *places}
    for start, end in _stretches(kept):
        for number in _NUMBER.finditer(text, max(0, start - _LONGEST_WORD), end + _LONGEST_WORD):
            own = set(range(*number.span()))
            if len(own) <= _LONGEST_WORD and own & kept and own - kept:
                kept = kept | own if own & telling and len(own) <= room else kept - own
    shown, done = "", 0
    for start, end in (*_stretches(kept), (len(text), len(text))):
        is_short = start - done <= bool(places)
        shown, done = shown + (text[done:start] if is_short else "…") + text[start:end], end
    return shown


def _stretches(indices: set[int]) -> list[tuple[int, int]]:
    starts = sorted(index for index in indices if index - 1 not in indices)
    ends = sorted(index + 1 for index in indices if index + 1 not in indices)
    return list(zip(starts, ends, strict=True))


class Telling:
    """Finds where a text differs from the others that begin and end as it does.

    Of thousands of texts only a few are ever shown, so each is looked up when it is needed.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = sorted(set(texts))
        self._alike: dict[tuple[str, str], list[str]] = {}
        self._found: dict[str, Places] = {}

    def of(self, text: str) -> Places:
        if text not in self._found:
            self._found[text] = self._find(text)
        return self._found[text]

    def _find(self, text: str) -> Places:
        if len(text) < _ENDS:
            return ()
        if (ends := (text[:_ENDS], text[-_ENDS:])) not in self._alike:
            same_start = self._texts[_beginning_with(self._texts, ends[0])]
            self._alike[ends] = [other for other in same_start if other.endswith(ends[1])]
        others, places = self._alike[ends], set()
        # Each character after which fewer texts are left is one at which some part from it.
        for place in range(_ENDS, len(text)):
            if len(others) < 2:
                break
            if len(left := others[_beginning_with(others, text[: place + 1])]) < len(others):
                places.add(place)
            others = left
        if text not in others[:1]:
            return ()
        return tuple(sorted(places | {len(text) - 1} if len(others) > 1 else places))


def _beginning_with(ordered: list[str], start: str) -> slice:
    def cut_short(text: str) -> str:
        return text[: len(start)]

    first = bisect.bisect_left(ordered, start)
    return slice(first, bisect.bisect_right(ordered, start, first, key=cut_short))


def places_among(text: str, others: tuple[str, ...]) -> Places:
    """Returns where a text differs from `others`, which must include it."""
    return _cached_telling(others).of(text)


_cached_telling = functools.lru_cache(maxsize=64)(Telling)


def distinct_parts(names: list[str]) -> list[str]:
    """Drops the parts that all names share: `train/loss` and `val/loss` give `train`, `val`."""
    parts = [name.split("/") for name in names]
    for end in (0, -1):
        while len(names) > 1 and all(
            len(words) > 1 and words[end] == parts[0][end] for words in parts
        ):
            parts = [words[1:] if end == 0 else words[:-1] for words in parts]
    return ["/".join(words) or name for words, name in zip(parts, names, strict=True)]

"""Cuts long names so that those which differ still look different."""

import functools
import itertools
import re
from collections.abc import Iterable

_WORD = re.compile(r"[^\W_]+(?:\.\d+)?")
# Of a word with more characters than this, only those around a difference are kept.
_LONGEST_WORD = 12
# Names that differ within so many characters of an end still differ after a plain cut.
_ENDS = 4

Places = tuple[int, ...]
"""The positions of the characters at which a text differs from others."""


@functools.lru_cache(maxsize=1024)
def cut(text: str, keep: int, places: Places = ()) -> str:
    """Cuts a text to about `keep` characters. The words at `places` stay first, and then its two
    ends.
    """
    if keep >= len(text):
        return text
    if not places:
        return text[: (keep + 1) // 2] + "…" + text[len(text) - keep // 2 :]
    words = [range(*word.span()) for word in _WORD.finditer(text)]

    def urgency(index: int) -> float:
        distance = min(abs(index - place) for place in places)
        own = next((word for word in words if index in word), range(index, index + 1))
        if distance < _LONGEST_WORD and any(place in own for place in places):
            return distance - _LONGEST_WORD
        return min(index, len(text) - 0.5 - index, 3 * distance)

    kept = set(sorted(range(len(text)), key=urgency)[:keep])
    stretches = itertools.groupby(range(len(text)), kept.__contains__)
    parts = [(is_kept, "".join(text[i] for i in indices)) for is_kept, indices in stretches]
    return "".join(part if is_kept or len(part) == 1 else "…" for is_kept, part in parts)


def telling_places(texts: Iterable[str]) -> dict[str, Places]:
    """Returns for each text where it differs from the others that begin and end as it does."""
    alike: dict[tuple[str, str], list[str]] = {}
    for text in sorted(set(texts)):
        alike.setdefault((text[:_ENDS], text[-_ENDS:]), []).append(text)
    found: dict[str, set[int]] = {}
    for group in (members for members in alike.values() if len(members) > 1):
        # In sorted order, a text parts from a farther one no later than from its neighbour.
        for ordered in (group, group[::-1]):
            places: list[int] = []
            for before, text in itertools.pairwise(ordered):
                pairs = enumerate(itertools.zip_longest(before, text))
                shared = next(place for place, (one, other) in pairs if one != other)
                places = [*(place for place in places if place < shared), shared]
                found.setdefault(text, set()).update(min(p, len(text) - 1) for p in places)
    return {text: tuple(sorted(places)) for text, places in found.items()}


def places_among(text: str, others: tuple[str, ...]) -> Places:
    """Returns where a text differs from `others`, which must include it."""
    return _cached_places(others).get(text, ())


_cached_places = functools.lru_cache(maxsize=64)(telling_places)

"""Masks the modules that the monitor has read, and cuts them into packs."""

import importlib.util
import time
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from plotcast.inputs.secrets import known_secrets, masked_source, without_known
from plotcast.publisher.monitor.modules import TOO_MUCH, UNREADABLE
from plotcast.store.attributes import LARGEST_ATTRIBUTE
from plotcast.store.code import PACKS, Code

_NO_TIME = "the job ended before it could be masked"

# Masking takes 0.2 s a megabyte, so the trials of a sweep in one process share the work.
_masked: dict[bytes, tuple[str, int]] = {}  # a file's text, and its size when compressed
_latest: dict[object, dict[str, bytes]] = {}  # the packs, by all that they depend on


class Packer:
    def __init__(self, *, is_eager: bool) -> None:
        """If it `is_eager`, its first packs do not wait for a pause in the imports."""
        self._is_eager = is_eager
        self._packs: dict[str, bytes] = {}
        self._packed = self._offered = 0  # how many batches
        self._secrets: set[str] = set()

    def news(
        self,
        batches: Sequence[Mapping[str, Any]],
        seconds: float,
        *,
        is_urgent: bool,
        is_last: bool,
    ) -> dict[str, bytes]:
        """Returns the packs that have changed. It masks for at most about that long.

        Each revision is stored, so unless it `is_urgent` it waits for a pause in the imports.
        """
        offered, self._offered = self._offered, len(batches)
        secrets = known_secrets().keys() - self._secrets
        if len(batches) == self._packed and not (batches and secrets):
            return {}
        files = {path: content for batch in batches for _, path, content in batch["files"]}
        is_masked = _mask(list(files.values()), time.monotonic() + seconds)
        is_due = is_urgent or offered == len(batches) or (self._is_eager and not self._packs)
        if not (is_last or (is_masked and is_due)):
            return {}
        self._secrets |= secrets
        if len(batches) == self._packed:
            texts = (_masked[content][0] for content in files.values() if content in _masked)
            if not any(secret in text for text in texts for secret in secrets):
                return {}
        basis, before = (len(batches), len(_masked), len(self._secrets)), self._packs
        self._packed, self._packs = len(batches), _latest.get(basis) or _packs_of(batches, files)
        _latest.clear()
        _latest[basis] = self._packs
        return {key: pack for key, pack in self._packs.items() if pack != before.get(key, b"")}

    def withdrawn(self) -> dict[str, bytes]:
        """Returns the revisions that take back whatever was sent."""
        sent, self._packs, self._packed = self._packs, {}, 0
        return {key: b"" for key, pack in sent.items() if pack}


def _mask(contents: list[bytes | str], deadline: float) -> bool:
    """Masks the files that are not yet in `_masked`. Returns False if the time ran out."""
    for content in contents:
        if isinstance(content, bytes) and content not in _masked:
            if time.monotonic() > deadline:
                return False
            try:
                text = masked_source(importlib.util.decode_source(content))
                _masked[content] = text, len(zlib.compress(text.encode(), 1))
            except (SyntaxError, UnicodeError, LookupError):
                _masked[content] = "", 0
    return True


def _packs_of(
    batches: Sequence[Mapping[str, Any]], files: dict[str, bytes | str]
) -> dict[str, bytes]:
    """The script comes first, then the project's files, and of those the small before the large."""
    parts, script = [Code() for _ in PACKS], next(iter(files), None)
    first = parts[0]
    for batch in batches:
        first.paths.update((file, path) for file, path, _ in batch["files"])
        first.packages.update(batch["packages"])
    rooms = [0, *[LARGEST_ATTRIBUTE] * (len(PACKS) - 1)]
    for path in sorted(files, key=lambda p: (p != script, p.startswith(".."), len(files[p]), p)):
        content = files[path]
        if isinstance(content, str) or content not in _masked:
            first.left_out[path] = content if isinstance(content, str) else _NO_TIME
            continue
        text, size = _masked[content]
        cost = size + size // 50 + len(path) + 64
        place = next((place for place, room in enumerate(rooms) if room >= cost), None)
        if place is None or not size:
            first.left_out[path] = TOO_MUCH if size else UNREADABLE
        else:
            rooms[place] -= cost
            parts[place].texts[path] = without_known(text)
    packs = [part.packed() if part is first or part.texts else b"" for part in parts]
    return {
        key: pack for key, pack in zip(PACKS, packs, strict=True) if len(pack) <= LARGEST_ATTRIBUTE
    }

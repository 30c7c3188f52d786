"""Masks secrets before they leave the call, in configs, commands, exceptions and any other text.

A secret is recognised by its name (`secret_names`) or by its shape (`secret_shapes`). Once it has
been recognised anywhere, it is remembered, and masked wherever else it turns up. The process's
environment and command line are searched first, so their secrets are known from the start.

Mask a text before you cut it to length, since a part of a secret is not recognised.
"""

import contextlib
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from plotcast.inputs.secret_names import Suspicion, is_secret, looks_random, suspicion_of
from plotcast.inputs.secret_shapes import Span, named_secrets, secrets_in_source, shaped_secrets

MASK = "***"

_SHORTEST_KNOWN, _LONGEST_KNOWN = 8, 8192
# Each known spelling costs a pass over every text. Those that were merely seen in some text get a
# smaller share, so that a job that prints signed URLs leaves room for the secrets of its config.
_MOST_KNOWN, _MOST_FROM_TEXT = 1024, 128

_Result = TypeVar("_Result")


def masked_text(text: str, others: Mapping[str, bool] = {}, *, keeps_lines: bool = False) -> str:
    """Returns the text with `***` for each secret. It takes time in proportion to its length.

    `others` are the `known_secrets` of the process that wrote the text, if that is another one.
    """
    if len(text) < _SHORTEST_KNOWN and text.isalnum():  # a config may hold a whole vocabulary
        return text
    _known.search_process()
    spans = [*_recognised(text, _known), *_known.places_in(text, others)]
    return _without(text, _within_lines(text, spans) if keeps_lines else spans)


def masked_data(text: str) -> str:
    """Masks a text that was logged as data, where `password: swordfish` may be a model's answer.

    So names count for nothing here, and only known values and unmistakable shapes are masked.
    """
    _known.search_process()
    return _without(text, [*shaped_secrets(text), *_known.places_in(text)])


def masked_source(text: str) -> str:
    """Masks Python source. Its quotes, its variables and the numbers of its lines stay."""
    _known.search_process()
    spans = [*_recognised(text, _known, secrets_in_source), *_known.places_in(text)]
    return _without(text, _within_lines(text, spans))


def without_known(text: str) -> str:
    """Masks the secrets that have become known since the text was masked, and keeps its lines."""
    return _without(text, _within_lines(text, _known.places_in(text)))


def masked_value(key: str, value: Any) -> Any:
    """Masks one setting. Its key may be nested, as in `db/password`."""
    if _learn_setting(key, value, _known):
        return MASK
    return masked_text(value) if isinstance(value, str) else value


def masked_arguments(words: list[Any]) -> list[Any]:
    """Masks a command line, or a list that may be one."""
    pairs = list(itertools.pairwise(["", *words]))
    return in_any_order(lambda: [_masked_argument(before, word) for before, word in pairs])


def in_any_order(mask: Callable[[], _Result]) -> _Result:
    """Runs `mask` again if it came upon new secrets, which its earlier parts may have held."""
    _known.search_process()
    count = known_count()
    result = mask()
    return result if known_count() == count else mask()


def known_count() -> int:
    """Returns a number that grows with each new secret, so that callers know to mask again."""
    return len(_known.spellings)


def known_secrets() -> dict[str, bool]:
    _known.search_process()
    return _known.spellings.copy()


def adopt_secrets(spellings: Mapping[str, bool]) -> None:
    """Takes the `known_secrets` of the one process that this one speaks for."""
    _known.spellings.update(spellings)


def secrets_in_variable(name: str, value: str) -> dict[str, bool]:
    """Returns what another process's variable adds to its `known_secrets`."""
    _search_setting(name, value, known := _Known())
    return known.spellings


def _within_lines(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    for start, end in spans:
        yield from (
            (start + m.start(), start + m.end()) for m in re.finditer(".+", text[start:end])
        )


def _masked_argument(before: Any, word: Any) -> Any:
    follows_flag = isinstance(before, str) and before.startswith("-") and "=" not in before
    is_value = follows_flag and not re.fullmatch(r"--.*|-[A-Za-z]", str(word))
    if is_value and _learn_setting(before, word, _known):
        return MASK
    if not isinstance(word, str):
        return word
    name, equals, value = word.partition("=")
    if equals and re.fullmatch(r"[\w.+~/-]+", name) and _learn_setting(name, value, _known):
        return f"{masked_text(name)}={MASK}"
    return masked_text(word)


def _learn_setting(name: str, value: Any, known: "_Known") -> bool:
    """Says whether the value is a secret by its name, and remembers it if so."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        return False
    suspicion = suspicion_of(name)
    if not suspicion or not is_secret(suspicion, text := str(value)):
        return False
    if suspicion >= Suspicion.STRONG:
        known.add(text.strip(), _MOST_KNOWN)
    # The secret may be one part of the value, as in "Token T" and "user:T".
    for part in re.split(r"""[\s:;,"']+""", text[:_LONGEST_KNOWN]):
        if looks_random(part) and not part.startswith("//"):
            known.add(part, _MOST_KNOWN)
    return True


def _recognised(
    text: str, known: "_Known", by_name: Callable[[str], Iterator[Span]] = named_secrets
) -> list[Span]:
    """Finds the secrets that the text gives away, and remembers those that are beyond doubt."""
    shaped, named = list(shaped_secrets(text)), list(by_name(text))
    for start, end in shaped:
        known.add(text[start:end], _MOST_FROM_TEXT)
    for start, end in named:
        if looks_random(secret := text[start:end].strip("\\\"'")):
            known.add(secret, _MOST_FROM_TEXT)
    return shaped + named


def _without(text: str, spans: Iterable[Span]) -> str:
    """Returns the text with its spans masked. Spans that overlap or touch become one mask."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]]) if pieces else text


class _Known:
    """The secrets that this process has come upon.

    It has no lock, because signal handlers and forked children mask too. Entries are only added.
    """

    def __init__(self) -> None:
        self.spellings: dict[str, bool] = {}
        """Each way to write a secret, and whether it counts inside a longer word too."""
        self._environment: dict[Any, Any] | None = None
        self._arguments: list[str] | None = None

    def add(self, secret: str, room: int) -> None:
        """Keeps a secret, unless it is so short or plain that masking would wreck other texts."""
        if not _SHORTEST_KNOWN <= len(secret) <= _LONGEST_KNOWN or len(self.spellings) >= room:
            return
        if secret in self.spellings or MASK in secret:
            return
        is_random = looks_random(secret)
        is_common = len(secret) < 16 and re.fullmatch(r"[A-Z]?[a-z]+|[A-Z]+|[\d.e+-]+", secret)
        if is_random or not is_common:
            self.spellings.update(dict.fromkeys(_spellings(secret), is_random))

    def places_in(self, text: str, others: Mapping[str, bool] = {}) -> Iterator[Span]:
        if len(text) < _SHORTEST_KNOWN:
            return
        for spelling, counts_anywhere in {**self.spellings, **others}.items():
            end = 0
            while (start := text.find(spelling, end)) >= 0:
                end = start + len(spelling)
                if counts_anywhere or not _is_inside_word(text, start, end):
                    yield start, end

    def search_process(self) -> None:
        """Takes in the environment and the command line, if they have changed."""
        # Reading os.environ decodes every variable, which is too slow for each value of a config.
        environment = getattr(os.environ, "_data", None) or dict(os.environ)
        arguments = getattr(sys, "argv", [])
        if environment == self._environment and arguments == self._arguments:
            return
        # What was searched is noted last, so that another thread never relies on half a search.
        environment, arguments = environment.copy(), list(arguments)
        searched = _first_environment() if self._environment is None else []
        searched += environment.items() - (self._environment or {}).items()
        for name, value in set(searched):
            _search_setting(os.fsdecode(name), os.fsdecode(value), self)
        for before, word in itertools.pairwise(["", *map(str, arguments)]):
            _search_setting(
                before if before.startswith("-") and "=" not in before else "", word, self
            )
            _search_setting(*word.partition("=")[::2], self)
        self._environment, self._arguments = environment, arguments


def _search_setting(name: str, value: str, known: _Known) -> None:
    if len(value) >= _SHORTEST_KNOWN and not value.startswith("--") and name != "PWD":
        _learn_setting(name, value, known)
        _recognised(value, known)


def _first_environment() -> list[tuple[bytes, bytes]]:
    """Returns the variables that the process began with, since a job may pop a secret's."""
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        return [entry.partition(b"=")[::2] for entry in file.read().split(b"\0")]
    return []


def _spellings(secret: str) -> set[str]:
    """Returns the secret as it reads in a repr, in JSON, in a shell's quotes and in a URL."""
    if secret.isascii() and secret.replace("_", "").replace("-", "").isalnum():
        return {secret}
    from urllib.parse import quote, quote_plus  # most secrets need none, and it is slow to import

    data = secret.encode(errors="backslashreplace")
    escaped = {secret}
    for _ in range(2):  # an exception often quotes a text that has quoted the secret
        for text in list(escaped):
            # A repr escapes a single quote only if the text around it has a double one.
            escaped |= {repr(text)[1:-1], repr(text + '"')[1:-2], json.dumps(text)[1:-1]}
    in_urls = {quote(data), quote(data, safe=""), quote_plus(data)}
    return {repr(data)[2:-1], secret.replace("'", "'\"'\"'"), *escaped, *in_urls}


def _is_inside_word(text: str, start: int, end: int) -> bool:
    before = text[max(0, start - 3) : start]
    continues = before[-1:].isalnum() and not re.search(r"(?:\\[nrt]|%\w\w)$", before)
    return continues or text[end : end + 1].isalnum()


_known = _Known()

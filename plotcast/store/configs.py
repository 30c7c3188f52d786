"""Configs: nested settings of JSON types."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Config = dict[str, Any]
DEEPEST = 32
_LONGEST_VALUE = 24


def merged(below: Mapping[str, Any], above: Mapping[str, Any], depth: int = 0) -> Config:
    result = dict(below)
    for key, value in above.items():
        both_nest = isinstance(value, dict) and isinstance(result.get(key), dict)
        is_merged = both_nest and depth < DEEPEST
        result[key] = merged(result[key], value, depth + 1) if is_merged else value
    return result


def flattened(config: Mapping[str, Any]) -> Config:
    """Returns the settings without nesting, under keys such as `model.depth`."""
    flat: Config = {}
    for path, value in _leaves(config, ()):
        key = ".".join(path)
        while key in flat:  # {"a.b": 1, "a": {"b": 2}} has two values for one key.
            key += "'"
        flat[key] = value
    return flat


def _leaves(config: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[tuple[Any, Any]]:
    for key, value in config.items():
        if isinstance(value, dict) and value and len(path) < DEEPEST:
            yield from _leaves(value, (*path, str(key)))
        else:
            yield (*path, str(key)), value


def to_text(value: Any) -> str:
    """Writes a value exactly, so that values which differ read differently."""
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return repr(value)  # JSON gives the same, but takes ten times as long.
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def shortened(value: Any) -> str:
    """Writes a value for a narrow column. It keeps the end, which says most about a path."""
    text = f"{value:.6g}" if isinstance(value, float) else to_text(value)
    return text if len(text) <= _LONGEST_VALUE else f"…{text[1 - _LONGEST_VALUE :]}"


def differing_keys(configs: Sequence[Config]) -> list[str]:
    """Returns the keys in which flattened configs differ, the most useful in a label first."""
    columns = {
        key: [to_text(config[key]) if key in config else None for config in configs]
        for key in dict.fromkeys(key for config in configs for key in config)
    }

    def rank(key: str) -> tuple[bool, bool, int]:
        texts = columns[key]
        # A directory or a time stamp differs in every run, and says nothing about it.
        is_wordy = any(len(text) > _LONGEST_VALUE or "/" in text for text in texts if text)
        return len(set(texts) - {None}) < 2, is_wordy, -len(set(texts))

    return sorted((key for key, texts in columns.items() if len(set(texts)) > 1), key=rank)

"""Turns what users pass as a config or summary into JSON types, with its secrets masked."""

import contextlib
import enum
import math
import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from plotcast.inputs.secrets import (
    in_any_order,
    masked_arguments,
    masked_data,
    masked_text,
    masked_value,
)
from plotcast.inputs.values import flatten, label_text, to_array, to_name
from plotcast.plots.base import require
from plotcast.store.attributes import LARGEST_ATTRIBUTE
from plotcast.store.configs import DEEPEST, Config
from plotcast.support import notices
from plotcast.support.signals import reraise_if_from_signal

_MOST_ELEMENTS = 1000  # of an array; a larger one is data, not a setting
_MOST_VALUES = 2 * LARGEST_ATTRIBUTE
_LONGEST_DESCRIPTION = 1000  # of an object
_MOST_TAGS = 256


def to_config(config: Any, hidden: list[str] | None = None) -> Config:
    """Returns a masked copy in JSON types, or raises ValueError.

    `hidden` gains the original text of each value that was masked, in an order that does not
    depend on the order of the keys. It tells apart two configs that differ only in such a value.
    """
    fields = {} if config is None else fields_of(config)
    require(
        fields is not None,
        f"a config is a dict, Namespace, dataclass, OmegaConf or pydantic object, not "
        f"{type(config).__name__}",
    )
    plain = _Converter(keeps_nonfinite=False).convert(config, 0) if fields else {}
    return _masked(plain, hidden)


def to_summary(values: Any) -> Config:
    """Returns a masked copy whose nested names are joined by slashes, or raises ValueError."""
    require(isinstance(values, Mapping), "set_summary() takes a dict of names and values")
    converter = _Converter(keeps_nonfinite=True)
    plain = {to_name(name): converter.convert(value, 1) for name, value in flatten(values)}
    return _masked(plain)


def to_tags(tags: Any) -> tuple[str, ...]:
    """Returns each tag once, masked, or raises ValueError."""
    listed = () if tags is None else [tags] if isinstance(tags, str) else tags
    require(isinstance(listed, Iterable), f"tags must be a list of strings, not {tags!r}")
    names = tuple(dict.fromkeys(_to_tag(tag) for tag in listed))
    size = len(msgspec.msgpack.encode(names))
    require(len(names) <= _MOST_TAGS and size <= LARGEST_ATTRIBUTE, "there are too many tags")
    return names


def _to_tag(tag: Any) -> str:
    return to_name(masked_text(tag) if isinstance(tag, str) else tag, "a tag")


def within_limit(values: Config, role: str) -> Config:
    """Returns `values`, with as many of the largest replaced by a note as the size limit needs."""
    if (excess := _size(values) - LARGEST_ATTRIBUTE) <= 0:
        return values
    values, names = dict(values), []
    for key in sorted(values, key=lambda key: -_size(values[key])):
        if excess > 0:
            size, values[key] = _size(values[key]), "(too large)"
            excess -= size - _size(values[key])
            names.append(repr(key[:80]))
    limit = f"a {role} may have {LARGEST_ATTRIBUTE:,} bytes"
    require(excess <= 0, f"{limit}, and this one has {len(values):,} keys; log it as a table")
    notices.warn(f"{limit}, so it leaves out {notices.listed(names, 5)}; log those as tables")
    return values


def _size(value: Any) -> int:
    return len(msgspec.msgpack.encode(value))


class _Described(str):
    """An object's description, which is cut shorter than other texts once it has been masked."""


def _masked(plain: Config, hidden: list[str] | None = None) -> Config:
    """Masks all that was converted, and only then cuts its texts to length."""
    originals: dict[tuple[str | int, ...], str] = {}

    def visit(value: Any, key: str, path: tuple[str | int, ...], as_argument: Any) -> Any:
        if isinstance(value, dict):
            fields = {}
            for name, item in value.items():
                if (shown := masked_data(name)) != name:
                    originals[(*path, name, "name")] = name
                fields[shown] = visit(item, f"{key}/{name}", (*path, name), item)
            return fields
        if isinstance(value, list):
            pairs = enumerate(zip(value, masked_arguments(value), strict=True))
            return [visit(item, key, (*path, index), word) for index, (item, word) in pairs]
        masked = masked_value(key, as_argument)
        if not isinstance(masked, str):
            return masked
        if masked != value:
            originals[path] = str(value)
        is_described = isinstance(value, _Described)
        return str(masked)[: _LONGEST_DESCRIPTION if is_described else LARGEST_ATTRIBUTE + 1]

    config: Config = in_any_order(lambda: visit(plain, "", (), plain))
    if hidden is not None:
        hidden.extend(originals[path] for path in sorted(originals, key=str))
    return config


class _Converter:
    """Converts one value to JSON types, within bounds on its depth and on its number of parts."""

    def __init__(self, keeps_nonfinite: bool) -> None:
        self._keeps_nonfinite, self._room = keeps_nonfinite, _MOST_VALUES
        self._inside: set[int] = set()

    def convert(self, value: Any, depth: int) -> Any:
        self._room -= 1
        if isinstance(value, enum.Enum):
            value = value.value if isinstance(value.value, str) else value.name
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int):
            return int(value) if -(2**63) <= value < 2**64 else _described(value)
        if isinstance(value, float):
            return float(value) if self._keeps_nonfinite or math.isfinite(value) else str(value)
        if isinstance(value, str | bytes | os.PathLike):
            text = os.fspath(value) if isinstance(value, os.PathLike) else value
            return label_text(text)
        if id(value) in self._inside or depth >= DEEPEST:
            return "…"
        self._inside.add(id(value))
        try:
            return self._convert_container(value, depth + 1)
        except Exception:  # noqa: BLE001 (an object's own methods may raise anything)
            reraise_if_from_signal()
            return _described(value)
        finally:
            self._inside.discard(id(value))

    def _convert_container(self, value: Any, depth: int) -> Any:
        if (fields := fields_of(value)) is not None:
            converted: Config = {}
            for key, field in fields.items() if self._has_room(fields) else [("…", "(too large)")]:
                name = label_text(key.name if isinstance(key, enum.Enum) else key)
                converted[name] = self.convert(field, depth)
            return converted
        if _library(value) == "omegaconf" or isinstance(value, list | tuple | set | frozenset):
            if not self._has_room(value):
                return "(too large)"
            items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
            return [self.convert(item, depth) for item in items]
        if (shape := getattr(value, "shape", None)) is not None:
            if math.prod(shape) > _MOST_ELEMENTS:
                return f"{type(value).__name__} of shape {tuple(shape)}"
            return self.convert(to_array(value).tolist(), depth)
        return _described(value)

    def _has_room(self, container: Any) -> bool:
        return len(container) <= min(self._room, LARGEST_ATTRIBUTE)


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """Returns the settings of any supported sort of config, or None if the value is none."""
    kind = type(value)
    if isinstance(value, Mapping):
        return _resolved(value) if _library(value) == "omegaconf" else value
    if any(base.__name__ in ("Namespace", "SimpleNamespace") for base in kind.__mro__):
        return dict(vars(value))
    if hasattr(kind, "__dataclass_fields__"):
        names = [field.name for field in sys.modules["dataclasses"].fields(value)]
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    if any(
        base.__module__.startswith("pydantic") and base.__name__ == "BaseModel"
        for base in kind.__mro__
    ):
        return dict(value)
    return None


def _resolved(config: Any) -> dict[Any, Any]:
    """Returns an OmegaConf's fields. One that cannot be resolved stays as it is written."""
    fields = sys.modules["omegaconf"].OmegaConf.to_container(config, resolve=False)
    for key in fields:
        with contextlib.suppress(Exception):
            fields[key] = config[key]
    return dict(fields)


def _library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _described(value: Any) -> str:
    """Returns an object's text without its address, which would differ in every process."""
    try:
        text = label_text(value)
    except Exception:  # noqa: BLE001
        reraise_if_from_signal()
        return f"<{type(value).__name__}>"
    return _Described(re.sub(r" at 0x[0-9a-fA-F]+", "", text))

"""Pickles custom plots, and finds the attribute that is to blame when that fails."""

import inspect
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import cloudpickle

from plotcast.support import notices
from plotcast.support.signals import reraise_if_from_signal

_MAX_DEPTH = 8
_MAX_PARTS = 200


def pickle_plot(plot: Any) -> bytes:
    if not callable(getattr(plot, "draw", plot)):
        raise ValueError(f"a {type(plot).__name__} has no draw(ax) method, and is not callable")
    # In a spawned worker the script has this name, under which no viewer could import it.
    script = sys.modules.get("__mp_main__")
    if script is not None and script.__name__ == "__mp_main__":
        cloudpickle.register_pickle_by_value(script)
    try:
        pickled: bytes = cloudpickle.dumps(plot)
    except Exception as error:
        reraise_if_from_signal(error)
        name = getattr(plot, "__name__", type(plot).__name__)
        raise ValueError(
            f"{_culprit(plot, name)} cannot be pickled ({notices.describe(error)}); "
            "keep only the data that drawing needs"
        ) from error
    return pickled


def _culprit(value: Any, path: str) -> str:
    """Returns the path to the innermost part that cannot be pickled, such as `Plot.lock`."""
    seen = {id(value)}
    for _ in range(_MAX_DEPTH):
        for suffix, part in itertools.islice(_parts(value), _MAX_PARTS):
            if id(part) not in seen and not _can_pickle(part):
                seen.add(id(part))
                value, path = part, path + suffix
                break
        else:
            break
    return path


def _can_pickle(value: Any) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:  # noqa: BLE001 (an object's own __reduce__ may raise anything)
        return False
    return True


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from ((f"[{key!r}]", part) for key, part in value.items())
    elif isinstance(value, list | tuple):
        yield from ((f"[{index}]", part) for index, part in enumerate(value))
    elif inspect.ismethod(value):
        yield ".__self__", value.__self__
    elif inspect.isfunction(value):
        used = inspect.getclosurevars(value)
        variables = {**used.globals, **used.nonlocals}
        yield from ((f"'s variable {name}", part) for name, part in variables.items())
    else:
        for name in (*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())):
            yield f".{name}", getattr(value, name, None)

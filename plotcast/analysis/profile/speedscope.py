"""Writes breakdowns in speedscope's format, https://www.speedscope.app/file-format-schema.json."""

from collections.abc import Mapping
from typing import Any

from plotcast.analysis.profile.breakdown import Breakdown, Frame
from plotcast.version import __version__


def speedscope_of(name: str, workers: Mapping[str, Breakdown]) -> dict[str, Any]:
    """Returns the JSON's data. It has a profile for each worker, and one for each one's loader."""
    numbers: dict[Frame, int] = {}
    profiles = []
    for worker, breakdown in workers.items():
        for in_loader, title in enumerate((f"worker {worker}", f"the loader of worker {worker}")):
            stacks = sorted(s for s in breakdown.stacks if (s[0].kind == "c") == in_loader)
            weights = [breakdown.stacks[stack] for stack in stacks]
            samples = [[numbers.setdefault(f, len(numbers)) for f in stack] for stack in stacks]
            if stacks:
                profiles.append(
                    {"type": "sampled", "name": title, "unit": "seconds", "startValue": 0}
                    | {"endValue": sum(weights), "samples": samples, "weights": weights}
                )
    return {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": name,
        "exporter": f"plotcast@{__version__}",
        "shared": {"frames": list(map(_frame, numbers))},
        "profiles": profiles,
    }


def _frame(frame: Frame) -> dict[str, Any]:
    """speedscope shows only the name, so the user's lines have their number in that."""
    name = f"{frame.name}:{frame.line}" if frame.kind == "o" else frame.name
    return {"name": name} | ({"file": frame.file, "line": frame.line} if frame.file else {})

"""Words a Comparison, in a bounded size: as one screen, as a unified diff, and as JSON."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from plotcast.analysis.comparing.comparison import Change, Comparison, CostlyLine, Metric
from plotcast.analysis.comparing.edits import FileEdit
from plotcast.analysis.runs.run import ABSENT, Run
from plotcast.store.configs import to_text
from plotcast.store.identity import short_id
from plotcast.support.durations import duration
from plotcast.support.notices import counted, listed, printable, shortened

_MOST_DIFF_LINES, _LONGEST_DIFF_LINE = 200, 400
_MOST_ROWS, _MOST_LINES, _LONGEST_VALUE, _LONGEST_NAME = 4, 3, 44, 60
_MOST_KEYS, _LONGEST_JSON_VALUE, _MOST_JSON_CODE = 200, 1000, 100_000
_MOSTLY = 0.95
_EDITS = {
    "line": "an edited line",
    "function": "in an edited function",
    "none": "not edited",
    "removed": "a removed line",
}
_MINOR: tuple[str, ...] = ("hosts", "command")  # A command's options are mostly in the config too.
# Where the code has been kept, it says all that these do.
_OF_THE_CODE = ("git.", "directory")


class Row(NamedTuple):
    label: str
    """It is empty in a row that continues the one before."""
    text: str


def heading(found: Comparison) -> str:
    if found.a is found.b:
        return f"{_called(found.a)}: what it had logged → what its resume logged again"
    return f"{_called(found.a)} → {_called(found.b)}"


def rows(found: Comparison) -> list[Row]:
    is_resume, environment = found.a is found.b, found.environment
    if found.edits:
        environment = {k: v for k, v in environment.items() if not k.startswith(_OF_THE_CODE)}
    has_settings = not is_resume and (found.a.settings or found.b.settings)
    sections = [
        ("config", _capped(_changes(found.config)) or ["the same"] * bool(has_settings)),
        ("code", _code(found)),
        ("setup", _capped(_setup(environment))),
        ("curves", list(_curves(found))),
        *_metrics(found),
        ("time", list(_time(found))),
    ]
    return [
        Row("" if number else label, printable(text))
        for label, texts in sections
        for number, text in enumerate(texts)
    ]


def diff_lines(found: Comparison, *, is_full: bool) -> list[str]:
    """Returns the unified diff, safe to print."""
    lines = "".join(edit.unified for edit in _file_edits(found)).split("\n")[:-1]
    if not is_full and len(lines) > _MOST_DIFF_LINES:
        more = counted(len(lines) - _MOST_DIFF_LINES, "more line")
        lines[_MOST_DIFF_LINES:] = [f"and {more}; `plotcast diff --full` prints them"]
    shown = lines if is_full else (_cut(line, _LONGEST_DIFF_LINE) for line in lines)
    return ["\t".join(map(printable, line.split("\t"))) for line in shown]


def as_json(found: Comparison, *, is_full: bool) -> dict[str, Any]:
    code, room = {}, _MOST_JSON_CODE
    for edit in sorted(_file_edits(found), key=lambda edit: len(edit.added) + len(edit.removed)):
        if is_full or len(edit.unified) <= room:
            code[edit.path], room = edit.unified, room - len(edit.unified)
    parting, most = found.parting, None if is_full else _MOST_KEYS
    return {
        "a": {"id": found.a.id, "name": found.a.name},
        "b": {"id": found.b.id, "name": found.b.name},
        "config": _json_changes(found.config, is_full),
        "code": dict(sorted(code.items())),
        "environment": _json_changes(found.environment, is_full),
        "steps": found.steps,
        "first_difference": parting
        and {k: getattr(parting, k) for k in ("name", "step", "a", "b")},
        "metrics": found.metrics,
        "time": {"a": found.paces[0], "b": found.paces[1], "lines": found.lines},
        "unknown": [*_unknown_code(found), *_unknown_points(found)][:most],
        "more": {
            "config": len(list(found.config)[most:]) if most else 0,
            "code": len(_file_edits(found)) - len(code),
            "environment": len(list(found.environment)[most:]) if most else 0,
        },
    }


def _json_changes(changes: Mapping[str, Change], is_full: bool) -> dict[str, dict[str, Any]]:
    def bounded(value: Any) -> Any:
        is_long = not is_full and len(text := to_text(value)) > _LONGEST_JSON_VALUE
        return f"{text[:_LONGEST_JSON_VALUE]}…" if is_long else value

    return {
        key: {side: bounded(v) for side, v in zip("ab", change, strict=True) if v is not ABSENT}
        for key, change in itertools.islice(changes.items(), None if is_full else _MOST_KEYS)
    }


def _called(run: Run) -> str:
    state = "" if run.outcome == "finished" else f" ({run.outcome})"
    return printable(f"{_cut(run.name)} {short_id(run.id)}{state}")


def _capped(texts: list[str]) -> list[str]:
    if len(texts) <= _MOST_ROWS + 1:
        return texts
    return [*texts[:_MOST_ROWS], f"and {len(texts) - _MOST_ROWS:,} more"]


def _changes(changes: Mapping[str, Change]) -> list[str]:
    """Returns a line for each change. Paths come last, since they often differ to no effect."""
    texts = {key: _told_apart(*change) for key, change in changes.items()}
    keys = sorted(texts, key=lambda key: "/" in "".join(texts[key]))
    return [f"{_cut(key)} {texts[key][0]} → {texts[key][1]}" for key in keys]


def _told_apart(a: Any, b: Any) -> tuple[str, str]:
    """Returns two short texts that differ. Of long ones, it gives the place where they do."""
    old, new = ("not set" if value is ABSENT else to_text(value) or '""' for value in (a, b))
    if old == new:
        old, new = repr(a), repr(b)
    if max(len(old), len(new)) <= _LONGEST_VALUE:
        return old, new
    alike = next((n for n, (x, y) in enumerate(itertools.zip_longest(old, new)) if x != y), 0)
    start = max(0, alike - _LONGEST_VALUE // 3)
    end = start + _LONGEST_VALUE
    old, new = ("…" * bool(start) + t[start:end] + "…" * (len(t) > end) for t in (old, new))
    return old, new


def _setup(environment: Mapping[str, Change]) -> list[str]:
    changes = {key.removeprefix("packages."): change for key, change in environment.items()}
    minor = {key: changes.pop(key) for key in _MINOR if key in changes}
    texts = _changes({key: change for key, change in changes.items() if ABSENT not in change})
    for side, word in enumerate(("only the second loaded", "only the first loaded")):
        if names := [key for key, change in changes.items() if change[side] is ABSENT]:
            texts.append(f"{word} {listed(sorted(names), 6)}")
    return texts + _changes(minor)


def _file_edits(found: Comparison) -> list[FileEdit]:
    """Returns the edited modules, and first those that both runs imported."""
    edits = found.edits.files.values() if found.edits else ()
    return sorted(edits, key=lambda edit: edit.is_new or edit.is_gone)


def _code(found: Comparison) -> list[str]:
    texts, unknown = _capped(list(map(_edit, _file_edits(found)))), list(_unknown_code(found))
    if found.edits and not texts:
        texts = ["the same, as far as it is known" if unknown else "the same"]
    return texts + unknown[:1] + [f"and {len(unknown) - 1:,} more such"] * (len(unknown) > 1)


def _edit(edit: FileEdit) -> str:
    if edit.is_new or edit.is_gone:
        return f"{_cut(edit.path)} was imported only by the {'second' if edit.is_new else 'first'}"
    functions = listed([f"{_cut(name)}()" for name in edit.functions], 3)
    counts = f"{_cut(edit.path)} +{len(edit.added):,} −{len(edit.removed):,}"
    return f"{counts}, in {functions}" if functions else counts


def _unknown_code(found: Comparison) -> Iterator[str]:
    if found.codeless:
        yield f"not known: {found.codeless}"
    for path, reason in found.edits.unknown.items() if found.edits else ():
        yield f"{_cut(path)} is not known: {reason[:200]}"


def _curves(found: Comparison) -> Iterator[str]:
    parting, is_resume = found.parting, found.a is found.b
    same = "reproduced" if is_resume else "equal"
    if parting:
        a, b = _numbers(parting.a, parting.b)
        start = "differ from the first step that it logged again" if is_resume else "differ at once"
        if parting.equal_until is not None:
            start = f"{same} up to step {parting.equal_until:,}"
        yield f"{start}; at step {parting.step:,}, {_cut(parting.name)} is {b} against {a}"
    elif found.compared and found.steps:
        steps = f"from step {found.steps[0]:,} to {found.steps[1]:,}"
        yield f"{same} {steps}, in {counted(found.compared, 'scalar')}"
    else:
        yield "no step was logged twice" if is_resume else "no scalar has a step that both logged"
    for which, names in zip(("first", "second"), found.only_in, strict=True):
        if names:
            yield f"only the {which} has {listed(list(map(_cut, names[:5])), 4)}"
    yield from _unknown_points(found)


def _unknown_points(found: Comparison) -> Iterator[str]:
    if found.missing:
        yield f"{counted(found.missing, 'point')} could not be compared, since they are missing"
    if found.unread:
        yield f"{counted(found.unread, 'more scalar')} are compared only by `plotcast diff`"


def _metrics(found: Comparison) -> list[tuple[str, list[str]]]:
    by_step: dict[int, list[str]] = {}
    for metric in [m for m in found.metrics if repr(m.a) != repr(m.b)][:_MOST_ROWS]:
        by_step.setdefault(metric.step, []).append(_metric(metric))
    return [(f"at {step:,}", texts) for step, texts in by_step.items()]


def _metric(metric: Metric) -> str:
    text = f"{_cut(metric.name)} {' → '.join(_numbers(metric.a, metric.b))}"
    if metric.spread is None:
        return text
    word = "within" if metric.is_within_spread else "beyond"
    return f"{text}, {word} the spread of {metric.seeds} seeds (± {metric.spread:.2g})"


def _numbers(a: float, b: float) -> tuple[str, str]:
    """Returns them with four digits, or with as many as it takes to tell them apart."""
    digits = next((d for d in range(4, 17) if f"{a:.{d}g}" != f"{b:.{d}g}"), 17)
    return f"{a:.{digits}g}", f"{b:.{digits}g}"


def _time(found: Comparison) -> Iterator[str]:
    if found.paces[0] and found.paces[1]:
        (a, a_unit), (b, b_unit) = (duration(pace or 0).split() for pace in found.paces)
        yield f"{a}{f' {a_unit}' * (a_unit != b_unit)} → {b} {b_unit} a step"
    steps, sampled = found.steps, found.sampled_steps if found.lines else None
    if steps and sampled and sampled[1] - sampled[0] < _MOSTLY * (steps[1] - steps[0]):
        yield f"from step {sampled[0]:,} to {sampled[1]:,}, which have samples:"
    yield from map(_costly_line, found.lines[:_MOST_LINES])


def _costly_line(line: CostlyLine) -> str:
    cost = f"{'+' if line.b > line.a else '−'}{duration(abs(line.b - line.a))}"
    place = (
        f"in {_cut(line.function)}, {_cut(line.file)}:{line.line}" if line.line else line.function
    )
    edit = f" ({_EDITS[line.edited]})" if line.edited else ""
    return f"{cost} ± {duration(line.error)} {place}{edit}"


def _cut(text: str, length: int = _LONGEST_NAME) -> str:
    return shortened(text, length)

"""Filtering, sorting and grouping runs, and choosing the columns of their table."""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.runs.formulas import Formula, variables_of
from plotcast.analysis.runs.measures import Measure, mean_of
from plotcast.analysis.runs.run import (
    ABSENT,
    COLUMN_FIELDS,
    FIELDS,
    STARTED,
    Field,
    Run,
    Setting,
    Value,
    as_number,
    is_nan,
    is_number,
)
from plotcast.store.configs import differing_keys, to_text
from plotcast.store.identity import unused_name
from plotcast.store.liveness import OUTCOMES
from plotcast.store.runs import natural_order

# These guess from a metric's name. They only decide the order of columns, and which way a column
# is sorted first, so a wrong guess costs a click.
_HELD_OUT = re.compile(r"(?<![a-z])(val|valid|validation|eval|test)(?![a-z])")
_SCORE = re.compile(r"loss|acc|score|reward|return|error|perplexity|ppl|bleu|f1|auc|map|top")
_COST = re.compile(
    r"loss|err|perplexity|ppl|lpips|regret|latency|cross_?entropy"
    r"|(?<![a-z])(r?mse|map?e|[wc]er|fid|nll|time|bp[bc]|kl)(?![a-z])"
)
_BOOKKEEPING = re.compile(r"^time/|epoch$|step$|runtime|per_second|learning_rate|(?<![a-z])lr$")
_FEWER_DIGITS = bytes.maketrans(b"23456789", b"00000000")  # The 1 stays, for `f1`.


class Where(Protocol):
    """A condition on runs, such as a parsed `--where`."""

    @property
    def values(self) -> Sequence[Value]:
        """All that it asks of a run."""

    def matches(self, run: Run) -> bool: ...


class SortKey(msgspec.Struct, frozen=True):
    value: Value
    is_descending: bool = False


class Spread(NamedTuple):
    """One value over the runs of a group."""

    mean: float
    std: float | None
    """The sample standard deviation, which needs two runs."""
    runs: int
    """How many of the runs have the value."""


class RunGroup(NamedTuple):
    """The runs that agree in some keys, such as the seeds of one setting."""

    keys: dict[Value, Any]
    runs: list[Run]

    def spread(self, value: Value) -> Spread | None:
        """Returns None if no run has a number for that value."""
        numbers = np.array([v for run in self.runs if is_number(v := run.value(value))], float)
        if not len(numbers):
            return None
        with np.errstate(all="ignore"):
            std = float(numbers.std(ddof=1)) if len(numbers) > 1 else None
        return Spread(mean_of(numbers), std, len(numbers))

    @property
    def outcomes(self) -> dict[str, int]:
        """How many of the runs have each outcome, the best outcome first."""
        counts = Counter(run.outcome for run in self.runs)
        return {outcome: counts[outcome] for outcome in reversed(OUTCOMES) if counts[outcome]}


def choose(runs: Iterable[Run], where: Where | None, order: Sequence[SortKey]) -> list[Run]:
    """Returns the runs that match, in that order."""
    matching = [run for run in runs if where is None or where.matches(run)]
    rows = [[run.value(key.value) for key in order] for run in matching]
    return [matching[index] for index in sorted_indices(rows, order)]


def grouped(runs: Sequence[Run], keys: Sequence[Value], order: Sequence[SortKey]) -> list[RunGroup]:
    """Returns a group for each combination of the keys' values, in which ABSENT is a value too.

    The groups are sorted by their means of the values in `order`, and then by their keys.
    """
    by_identity: dict[object, RunGroup] = {}
    for run in runs:
        values = {key: run.value(key) for key in keys}
        identity = tuple(map(identity_of, values.values()))
        by_identity.setdefault(identity, RunGroup(values, [])).runs.append(run)

    def sort_value(group: RunGroup, value: Value) -> Any:
        if value in group.keys:
            return group.keys[value]
        return spread.mean if (spread := group.spread(value)) else ABSENT

    groups, order = list(by_identity.values()), [*order, *map(SortKey, keys)]
    rows = [[sort_value(group, key.value) for key in order] for group in groups]
    return [groups[index] for index in sorted_indices(rows, order)]


def identity_of(value: Any) -> object:
    """Returns a dictionary key under which 1, 1.0, "1" and "1e0" are one setting, and True another.

    Text such as the version "3.10" or the id "007" says more than its number, and stays text.
    """
    if isinstance(value, str) and is_number(number := as_number(value)) and math.isfinite(number):
        is_plain = "e" in value.lower() or value in (repr(number), f"{number:.0f}")
        value = number if is_plain else value
    if value is ABSENT or (is_number(value) and not is_nan(value)):
        return value
    return type(value), to_text(value)


def sorted_indices(rows: Sequence[Sequence[Any]], order: Sequence[SortKey]) -> list[int]:
    """Returns the order of rows that have a value for each sort key.

    In either direction numbers come before text, and what is absent or NaN comes last.
    """
    indices = list(range(len(rows)))
    for position, key in reversed(list(enumerate(order))):
        numbers, texts, lacking = list[tuple[Any, int]](), list[tuple[Any, int]](), []
        for index in indices:
            value = as_number(rows[index][position])
            if value is ABSENT or value is None or is_nan(value):
                lacking.append(index)
            elif isinstance(value, int | float):
                numbers.append((value, index))
            else:
                texts.append((natural_order(to_text(value)), index))
        for pairs in (numbers, texts):
            pairs.sort(key=lambda pair: pair[0], reverse=key.is_descending)
        indices = [*(index for _, index in (*numbers, *texts)), *lacking]
    return indices


def is_judging(name: str) -> bool:
    """Tells whether a metric's name says which way is better."""
    return bool(_SCORE.search(name.lower()) or _COST.search(name.lower()))


def is_metric(value: Value) -> bool:
    """Tells whether a column holds results, which are rounded, and averaged over a group."""
    return isinstance(value, Measure | Formula)


def best_first(value: Value) -> SortKey:
    """Returns the order in which a column most likely has its best or newest run at the top."""
    if names := [part.name for part in variables_of(value) if isinstance(part, Measure)]:
        return SortKey(value, is_descending=not _COST.search(names[0].lower()))
    return SortKey(value, is_descending=value is STARTED)


def differing_settings(runs: Sequence[Run]) -> list[Setting]:
    """Returns the config keys in which the runs differ, those that tell the most first."""
    return [Setting(key) for key in differing_keys([run.settings for run in runs if run.settings])]


def listed_fields(runs: Collection[Run], besides: Collection[Field] = ()) -> list[Field]:
    """Returns the fields that a table has by default, because some run has a value for them."""
    listed = (field for field in COLUMN_FIELDS.values() if field.is_listed and field not in besides)
    return [field for field in listed if any(run.value(field) not in (ABSENT, "") for run in runs)]


def main_metrics(runs: Sequence[Run], most: int | None = None) -> list[Measure]:
    """Returns the metrics of the runs, those that most likely judge a run first."""
    counts = Counter(itertools.chain.from_iterable(run.summary for run in runs))
    return ranked_metrics(counts, {name for run in runs for name in run.results}, most)


def ranked_metrics(
    counts: Mapping[str, int], results: Collection[str], most: int | None = None
) -> list[Measure]:
    """Ranks the names in `counts`, which says how many runs have each, and gives the `most` first.

    `results` are the names that were given to `set_summary`.
    """
    # The names of a large model differ mostly in their numbers, so few of them need be searched.
    rank_of, by_rank = functools.cache(_rank), dict[tuple[object, ...], list[str]]()
    for name, count in counts.items():
        words = name.encode(errors="replace").lower().translate(_FEWER_DIGITS)
        by_rank.setdefault((rank_of(words, name in results), -count), []).append(name)
    names = (name for rank in sorted(by_rank) for name in sorted(by_rank[rank], key=natural_order))
    return [Measure("summary", name) for name in itertools.islice(names, most)]


def _rank(words: bytes, is_result: bool) -> tuple[bool, ...]:
    name = words.decode()
    is_minor = bool(_BOOKKEEPING.search(name)) and not is_result
    return is_minor, not is_result, not _SCORE.search(name), not _HELD_OUT.search(name)


def flat_rows(runs: Sequence[Run], *, as_cells: bool) -> tuple[list[str], list[dict[str, Any]]]:
    """Returns headings for the fields, config keys and metrics, and each run's values by heading.

    With `as_cells`, fields are as a table has them, so that tags are one text and not a list.
    A metric that is named like another column gets the heading `summary(NAME)`.
    """
    fields = [field for field in COLUMN_FIELDS.values() if field.is_in_csv]
    settings = [{f"config.{key}": value for key, value in run.settings.items()} for run in runs]
    taken = dict.fromkeys([*map(str, fields), *(key for own in settings for key in own)])
    headings = {}
    for name in sorted({name for run in runs for name in run.summary}, key=natural_order):
        headings[name] = unused_name(f"summary({name})" if name in taken else name, taken)
        taken[headings[name]] = None
    rows = [
        {field.name: run.value(field) if as_cells else field.get(run) for field in fields}
        | own_settings
        | {headings[name]: value for name, value in run.summary.items()}
        for run, own_settings in zip(runs, settings, strict=True)
    ]
    return list(taken), rows


def json_object(run: Run) -> dict[str, Any]:
    """Returns all of a run's fields, ready to be encoded."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(plain, value))
        return value.to_json() if isinstance(value, Finding) else value

    return {field.name: plain(field.get(run)) for field in FIELDS if field.is_in_json}

"""Which runs a view draws, and the colours and groups that it gives them."""

import math
from typing import Any, NamedTuple

from plotcast.analysis.expressions.subjects import ABSENT, as_number
from plotcast.analysis.expressions.syntax import Column
from plotcast.analysis.facts import is_number
from plotcast.reading.groups import Group, identity_of
from plotcast.reading.runs import sorted_places
from plotcast.store.configs import shortened, to_text
from plotcast.store.labels import HUES
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.state.labels import GREY, Tag
from plotcast.viewer.state.run_table import RunTable, heading_of
from plotcast.viewer.state.view import View

_MOST_SWATCHES = 5  # of a gradient


class Colouring(NamedTuple):
    runs: dict[str, Tag]
    """By id. Each is labelled with its value."""
    legend: list[Tag]


class RunSelection:
    def __init__(self) -> None:
        self.shown: frozenset[str] = frozenset()
        self.colouring = Colouring({}, [])
        self.groups: dict[str, Tag] = {}
        """By run."""
        self.revision = 0
        """Grows when any of these changes."""
        self._basis: object = None

    def refresh(self, catalog: TraceCatalog, view: View, table: RunTable | None) -> None:
        """`table` is needed only if the choice depends on values."""
        choice = view.runs
        basis = (catalog.runs.layout, choice, view.hidden_runs, table and table.revision)
        if basis == self._basis:
            return
        self._basis, before = basis, (self.shown, self.colouring, self.groups)
        listed = catalog.runs.ids() if table is None else _top(table, choice.top)
        self.shown = frozenset(listed).difference(view.hidden_runs)
        if choice.only is not None:
            self.shown = self.shown.intersection(choice.only)
        self.colouring = _colouring(table) if table else Colouring({}, [])
        self.groups = self._groups(table) if table else {}
        if choice.page in catalog.runs.started:
            self.shown, self.groups = frozenset([choice.page]), {}
        self.revision += before != (self.shown, self.colouring, self.groups)

    def _groups(self, table: RunTable) -> dict[str, Tag]:
        """Hues go by the keys, so that a group keeps its own when its results change."""
        order = [Column(key) for group in table.groups[:1] for key in group.keys]
        places = sorted_places([list(group.keys.values()) for group in table.groups], order)
        groups = [table.groups[place] for place in places]
        if len(groups) > HUES:  # there are too few hues to spend any on what is not drawn
            groups.sort(key=lambda group: self.shown.isdisjoint(run.id for run in group.runs))
        tags: dict[str, Tag] = {}
        for number, (group, label) in enumerate(zip(groups, _labels(groups), strict=True)):
            own = {self.colouring.runs.get(run.id) for run in group.runs}
            common = own.pop() if len(own) == 1 else Tag("", GREY)
            tag = (common or Tag("", number))._replace(label=label)
            tags |= {run.id: tag for run in group.runs}
        return tags


def _top(table: RunTable, count: int | None) -> list[str]:
    runs = [run for g in table.groups[:count] for run in g.runs] or table.rows[:count]
    return [run.id for run in runs]


def _labels(groups: list[Group]) -> list[str]:
    """Groups that differ must not read alike, or they would be drawn as one."""
    for text_of in (shortened, to_text, repr):
        labels = [
            " ".join(
                f"no {heading_of(key)}" if v is ABSENT else f"{heading_of(key)}={text_of(v)}"
                for key, v in group.keys.items()
            )
            for group in groups
        ]
        if len(set(labels)) == len(labels):
            break
    return labels


def _colouring(table: RunTable) -> Colouring:
    """A hue for each of a few values, and a gradient over many numbers. Grey is for none."""
    if (key := table.colour_by) is None:
        return Colouring({}, [])
    values = {run.id: _plain(run.value(key)) for run in table.subjects.values()}
    found = list({identity_of(v): v for v in values.values() if v is not ABSENT}.values())
    found = [found[place] for place in sorted_places([[each] for each in found], [Column(key)])]
    is_graded = len(found) > GREY and all(map(is_number, found))
    # By rank, since one run that diverged would otherwise leave all others alike.
    tags = {
        identity_of(value): Tag(
            shortened(value), place % GREY, place / (len(found) - 1) if is_graded else None
        )
        for place, value in enumerate(found)
    }
    legend = list(tags.values())
    if is_graded:
        steps = range(_MOST_SWATCHES)
        legend = [legend[round(n * (len(legend) - 1) / (_MOST_SWATCHES - 1))] for n in steps]
    if any(each is ABSENT for each in values.values()):
        legend.append(tags.setdefault(ABSENT, Tag("none", GREY)))
    return Colouring({run: tags[identity_of(value)] for run, value in values.items()}, legend)


def _plain(value: Any) -> Any:
    value = as_number(value)
    return ABSENT if isinstance(value, float) and math.isnan(value) else value

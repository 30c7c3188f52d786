"""Which panels there are, what each holds, and in which order and style."""

import contextlib
import functools
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase, translate

import msgspec

from plotcast.analysis.expressions.parser import Vocabulary, parse_series, vocabulary_of
from plotcast.analysis.expressions.syntax import SeriesExpression
from plotcast.plots import Scalar
from plotcast.plots.series import SYSTEM_PREFIX, is_system
from plotcast.plots.style import PLAIN, Style, scalar_on_x
from plotcast.store.identity import unused_name
from plotcast.store.runs import Runs, natural_order
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.drawing.shortening import Telling
from plotcast.viewer.panels import KINDS
from plotcast.viewer.state.globs import is_together, matching, natural_globs
from plotcast.viewer.state.view import WORKERS_PANEL, PanelKey, View

_SYSTEM_STYLE = Style(x="time")
_SYSTEM_UNITS = {
    "cpu": "% of a core",
    "utilization": "%",
    "power": "W",
    "temperature": "°C",
    **dict.fromkeys(("memory", "free"), "bytes"),
    **dict.fromkeys(("read", "written", "sent", "received"), "bytes/s"),
}
_WORD_START = r"(?:^|(?<=[\W_]))"
_FIRST_SCREEN = 6  # panels
_KIND_ORDER = {kind: place for place, kind in enumerate(KINDS)}


def matches(name: str, wanted: str) -> bool:
    """Returns whether the name holds one of the texts between commas, or fits one as a glob.

    A glob may begin at any of the name's words, so that `val*` finds `x/val_loss`.
    """
    return bool(_filter_of(wanted).search(name.lower()))


class Arrangement:
    """The list of panels. Refreshing it costs nothing unless a plot, style or filter is new."""

    def __init__(self) -> None:
        self.members: dict[PanelKey, list[str]] = {}
        """The names of the plots in each panel."""
        self.keys: list[PanelKey] = []
        """The panels that pass the filter: pinned, typed, failed, then losses and the rest."""
        self.scalar_names: list[str] = []
        self.expressions: dict[str, SeriesExpression | str] = {}
        """The view's expressions by their text: each parsed, or else the parser's message."""
        self.telling = Telling(())
        """Finds the words of a title that must stay when it is shortened, to tell it apart."""
        self._pinned: list[PanelKey] = []
        self._rules: dict[str, Style] = {}
        self._globs: list[tuple[str, Style]] = []
        self._logged_styles: dict[str, Style] = {}
        self._glob_styles: dict[str, Style] = {}  # the job's, by the title of their panel
        self._patterns: dict[str, list[str]] = {}  # likewise
        self._offers: dict[str, str | None] = {}
        self._plots: list[PanelKey] = []
        self._scalars: set[str] = set()
        self._count = 0
        self._plots_basis: object = None
        self._members_basis: object = None
        self._keys_basis: object = None

    def refresh(self, catalog: TraceCatalog, view: View, *, may_lag: bool = False) -> None:
        """With `may_lag`, plots that are new may be left for a later call."""
        others = (catalog.runs.rejoined, catalog.runs.layout, len(catalog.failures))
        lags = may_lag and len(catalog.kinds) > self._count
        if others != self._plots_basis or (len(catalog.kinds) != self._count and not lags):
            self._plots_basis, self._count = others, len(catalog.kinds)
            self._list_plots(catalog)
        if catalog.styles is not self._rules:
            self._rules, self._members_basis = catalog.styles, None
            self._globs = [(p, style) for p, style in self._rules.items() if set(p) & set("*?[")]
            self._logged_styles.clear()
        named = {*map(str.strip, view.filter.split(",")), *(key.name for key in view.pinned)}
        basis = (
            has_workers := bool(catalog.kinds) or _tells_without_plots(catalog.runs),
            view.combine,
            view.system and len(catalog.system_revisions),
            view.style.panel,
            view.expressions and (view.expressions, catalog.runs.layout),
            {n: (s.panel, s.together) for n, s in view.styles.items() if _moves_plots(s)},
            named := named & self._scalars,
        )
        if basis != self._members_basis:
            self._members_basis, self._keys_basis = basis, None
            typed = [text for text in view.expressions if text not in self._scalars]
            vocabulary = vocabulary_of(catalog.runs, catalog.revisions) if typed else None
            self.expressions = {text: _parsed(text, vocabulary) for text in typed}
            self._fill_panels(view, named, catalog.failures)
            if has_workers:
                self.members[WORKERS_PANEL] = []
            self._add_system(catalog.system_revisions if view.system else ())
            self.telling = Telling(key.name or key.kind for key in self.members)
        if (view.filter, view.pinned) != self._keys_basis:
            self._keys_basis = (view.filter, view.pinned)
            self._choose_keys(view)

    def style(self, key: PanelKey, view: View) -> Style:
        # What the job set for a glob's first name, as by another glob, stands for all of them.
        names = self.members[key][:1] if key.entry.is_glob else self.members[key]
        logged = functools.reduce(lambda below, name: self._logged(name).over(below), names, PLAIN)
        if key.entry.is_glob:
            own = self._glob_styles.get(key.name, PLAIN)
            logged = msgspec.structs.replace(own.over(logged), together=own.together)
            if logged.x not in (None, "step"):  # these limits are not steps, but the panel's x is
                logged = msgspec.structs.replace(logged, xlim=None)
        elif len(names) > 1 or key.name not in names:
            logged = self._rules.get(key.name, PLAIN).over(logged)
        # Log axes for all panels are meant for the scalars.
        shared = view.style
        if not key.entry.has_scalars:
            shared = Style(workers=shared.workers, history=shared.history)
        chosen = view.styles.get(key.name, PLAIN).over(shared)
        if scalar_on_x(chosen) and any(map(is_system, names)):  # their steps are not the job's
            chosen = msgspec.structs.replace(chosen, x=None)
        if chosen.x not in (None, logged.x or "step"):  # the job's limits are for the other axis
            logged = msgspec.structs.replace(logged, xlim=None)
        return chosen.over(logged)

    def sections(self, keys: list[PanelKey] | None = None) -> list[tuple[str, list[PanelKey]]]:
        """Groups the panels, or some of them, by the first part of their names.

        If that would push a loss off the first screen, the losses get a section of their own.
        """
        keys = self.keys if keys is None else keys
        first = [key for key in keys if key in self._pinned]
        typed = [key for key in keys[len(first) :] if self.is_expression(key)]
        rest = keys[len(first) + len(typed) :]
        leading = [section for section in (("pinned", first), ("expressions", typed)) if section[1]]
        sections = _by_prefix(rest)
        in_order = [key for _, keys in sections for key in keys]
        if any(self._is_loss(key) for key in in_order[_FIRST_SCREEN:]):
            losses = [key for key in rest if self._is_loss(key)][:_FIRST_SCREEN]
            sections = [("loss", losses), *_by_prefix([key for key in rest if key not in losses])]
        return [*leading, *sections]

    def is_expression(self, key: PanelKey) -> bool:
        return key.entry.has_lines and key.name in self.expressions

    def natural_glob(self, key: PanelKey) -> str | None:
        """Returns a glob that matches the panel's scalar and at least one other, or None."""
        if not key.entry.has_lines or key.name not in self._scalars:
            return None
        if key.name not in self._offers:
            # A glob of the job's comes first, so that one which was turned off can come back.
            globs = (*self._glob_styles, *natural_globs(key.name))
            self._offers[key.name] = next((g for g in globs if self._gathers(g, key.name)), None)
        return self._offers[key.name]

    def logged_together(self, title: str) -> str | None:
        """Returns how the job wants the glob of this title shown."""
        return self._glob_styles.get(title, PLAIN).together

    def scalars_of(self, title: str) -> Iterator[str]:
        """Yields the names for the panel of a glob, which the job may have given another title."""
        return matching(self.scalar_names, *self._patterns.get(title, [title]))

    def _gathers(self, title: str, name: str) -> bool:
        is_member = any(matching([name], *self._patterns.get(title, [title])))
        return is_member and any(other != name for other in self.scalars_of(title))

    def _list_plots(self, catalog: TraceCatalog) -> None:
        plots = list(map(PanelKey._make, catalog.kinds))
        if len(plots) > len(catalog.revisions):
            # A worker that came back may have replaced a plot by one of another kind.
            kinds_per_name = Counter(name for name, _ in plots)
            plots = [
                key
                for key in plots
                if kinds_per_name[key.name] == 1
                or any(trace.kind == key.kind for trace in catalog.traces(key.name))
            ]
        plots.sort(key=_dashboard_order)
        if catalog.failures:
            plots.sort(key=lambda key: key.name not in catalog.failures)
        if plots != self._plots or catalog.failures:
            self._plots, self._members_basis = plots, None
            self.scalar_names = [name for name, kind in plots if KINDS[kind].has_lines]
            self._scalars = set(self.scalar_names)

    def _fill_panels(self, view: View, named: set[str], failed: Collection[str]) -> None:
        """A scalar in the panel of a glob has none of its own, unless it is `named` or failed."""
        globs = self._glob_panels(view)
        hidden = set().union(*globs.values()).difference(named, failed)
        apart = [pattern for pattern, rule in self._rules.items() if rule.together == "off"]
        hidden.difference_update(matching(hidden.copy(), *apart) if apart else ())
        titles = self._titles(view, hidden)
        plots = [k for k in self._plots if k.name not in hidden or not k.entry.has_lines]
        plots += [PanelKey(name, Scalar.kind) for name in titles.keys() & hidden]
        # Globs follow the failed panels and the losses, and so are on the first screen.
        leading = sum(1 for _ in itertools.takewhile(lambda k: _leads(k, failed), plots))
        self.members = {PanelKey(text, Scalar.kind): [text] for text in self.expressions}
        self._offers = {}
        for part, following in ((plots[:leading], globs), (plots[leading:], {})):
            for key in part:
                is_moved = key.name in titles and key.entry.has_lines
                panel = PanelKey(titles[key.name], key.kind) if is_moved else key
                self.members.setdefault(panel, []).append(key.name)
            self.members |= following

    def _glob_panels(self, view: View) -> dict[PanelKey, list[str]]:
        self._glob_styles, self._patterns = {}, {}
        for pattern, rule in self._rules.items():
            if is_together(rule):
                self._patterns.setdefault(title := rule.panel or pattern, []).append(pattern)
                self._glob_styles[title] = rule.over(self._glob_styles.get(title, PLAIN))
        if view.style.panel == "":  # each plot is to be alone
            return {}
        panels = {}
        for title in self._glob_styles | view.styles:
            style = view.styles.get(title, PLAIN).over(self._glob_styles.get(title, PLAIN))
            if is_together(style) and (names := list(self.scalars_of(title))):
                panels[PanelKey(title, "glob")] = sorted(names, key=natural_order)
        return panels

    def _titles(self, view: View, hidden: set[str]) -> dict[str, str]:
        """Returns the title for each scalar that shares a panel of lines."""
        titles = {}
        if view.combine:
            endings = {name: name.rpartition("/")[2] for name in self._scalars - hidden}
            counts = Counter(endings.values())
            titles = {name: ending for name, ending in endings.items() if counts[ending] > 1}
        moving = [p for p, rule in self._rules.items() if rule.panel is not None]
        for name in matching(self.scalar_names, *moving) if moving else ():
            if (title := self._logged(name).panel) is not None:
                titles[name] = title
        if view.style.panel is not None:
            titles = dict.fromkeys(self.scalar_names, view.style.panel)
        titles |= {name: own.panel for name, own in view.styles.items() if own.panel is not None}
        return {name: title for name, title in titles.items() if title and name in self._scalars}

    def _add_system(self, names: Iterable[str]) -> None:
        taken = {key.name for key in self.members} if names else set()
        for name in sorted(names, key=natural_order):
            taken.add(title := unused_name(_system_title(name), taken))
            self.members[PanelKey(title, Scalar.kind)] = [name]

    def _choose_keys(self, view: View) -> None:
        passing = dict(self.members)
        if (wanted := _filter_of(view.filter)).pattern:
            passing = {
                key: names
                for key, names in passing.items()
                if any(map(wanted.search, map(str.lower, (key.title, *names))))
            }
        self._pinned = [key for key in view.pinned if passing.pop(key, None) is not None]
        self.keys = [*self._pinned, *passing]

    def _is_loss(self, key: PanelKey) -> bool:
        return key.entry.has_lines and any(map(_is_loss, self.members[key]))

    def _logged(self, name: str) -> Style:
        """Returns the job's style. The exact name beats a glob, and a later glob an earlier."""
        if is_system(name):
            return _SYSTEM_STYLE
        if expression := self.expressions.get(name):  # It shares x with its scalars, but not y.
            parts = () if isinstance(expression, str) else expression.names
            logged = (self._logged(part).x for part in parts if part != name)
            return Style(x=next(filter(None, logged), None))
        if (style := self._logged_styles.get(name)) is None:
            rules = [rule for pattern, rule in self._globs if fnmatchcase(name, pattern)]
            style = PLAIN
            for rule in (*rules, self._rules.get(name, PLAIN)):
                # With `together`, the title is that of the glob's panel, and not of each name's.
                own = msgspec.structs.replace(rule, panel=None) if is_together(rule) else rule
                style = own.over(style)
            self._logged_styles[name] = style
        return style


@functools.lru_cache(maxsize=16)
def _filter_of(wanted: str) -> re.Pattern[str]:
    parts = list(filter(None, map(str.strip, wanted.lower().split(","))))
    globs = [_WORD_START + translate(part) for part in parts if set(part) & set("*?[")]
    return re.compile("|".join([*map(re.escape, parts), *globs]))


def _parsed(text: str, vocabulary: Vocabulary | None) -> SeriesExpression | str:
    """Returns the expression or its mistake. Unknown names pass, as a run may log them later."""
    with contextlib.suppress(ValueError):
        return parse_series(text, "", vocabulary)
    try:
        return parse_series(text, "", None)
    except ValueError as error:
        return str(error)


def _moves_plots(style: Style) -> bool:
    return style.panel is not None or style.together is not None


def _leads(key: PanelKey, failed: Collection[str]) -> bool:
    return key.name in failed or (key.entry.has_lines and _is_loss(key.name))


def _tells_without_plots(runs: Runs) -> bool:
    """Returns whether there are workers from which no plot need come: watched or ended ones."""
    return any(p.identity.stands_in or p.ended for p in runs.presences.values())


def _system_title(name: str) -> str:
    metric = name.removeprefix(SYSTEM_PREFIX)
    unit = _SYSTEM_UNITS.get(metric.rpartition("/")[2])
    return f"system/{metric}" + (f" ({unit})" if unit else "")


def _by_prefix(keys: list[PanelKey]) -> list[tuple[str, list[PanelKey]]]:
    sections: dict[str, list[PanelKey]] = {}
    for key in keys:
        prefix, slash, _ = key.name.partition("/")
        sections.setdefault(prefix if slash else "" if key.name else key.kind, []).append(key)
    return list(sections.items())


def _is_loss(name: str) -> bool:
    return "loss" in name.lower() and not name.startswith("time/")


def _dashboard_order(key: PanelKey) -> tuple[int, bool, bool, str]:
    timing = key.name.startswith("time/")
    return _KIND_ORDER[key.kind], timing, not _is_loss(key.name), natural_order(key.name)

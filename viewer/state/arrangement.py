"""Which panels there are, what each holds, and in which order and style."""

import functools
import re
from collections import Counter
from fnmatch import fnmatchcase

import msgspec

from plotcast.plots import Scalar
from plotcast.plots.series import SYSTEM_PREFIX, is_system
from plotcast.plots.style import PLAIN, Style, scalar_on_x
from plotcast.store.identity import unused_name
from plotcast.store.runs import Runs, natural_order
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.drawing.shortening import Places, telling_places
from plotcast.viewer.panels import KINDS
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
_WORD_START = re.compile(r"^|(?<=[\W_])")
_FIRST_SCREEN = 6  # panels
_KIND_ORDER = {kind: place for place, kind in enumerate(KINDS)}


def matches(name: str, wanted: str) -> bool:
    """Returns whether the name holds one of the texts between commas, or fits one as a glob.

    A glob may begin at any of the name's words, so that `val*` finds `x/val_loss`.
    """
    name, parts = name.lower(), [part.strip() for part in wanted.lower().split(",")]
    if not any(parts):
        return True
    ends = [name[word.start() :] for word in _WORD_START.finditer(name)]
    return any(part in name or any(fnmatchcase(e, part) for e in ends) for part in parts if part)


class Arrangement:
    """The list of panels. Refreshing it costs nothing unless a plot, style or filter is new."""

    def __init__(self) -> None:
        self.members: dict[PanelKey, list[str]] = {}
        """The names of the plots in each panel."""
        self.keys: list[PanelKey] = []
        """The panels that pass the filter: pinned, failed, then scalars with losses leading."""
        self.scalar_names: list[str] = []
        self.telling: dict[str, Places] = {}
        """For each title, the words that must stay when it is shortened, to tell it apart."""
        self._pinned: list[PanelKey] = []
        self._rules: dict[str, Style] = {}
        self._globs: list[tuple[str, Style]] = []
        self._logged_styles: dict[str, Style] = {}
        self._basis: object = None

    def refresh(self, catalog: TraceCatalog, view: View) -> None:
        moves = {
            name: style.panel for name, style in view.styles.items() if style.panel is not None
        }
        basis = (
            len(catalog.kinds),
            has_workers := bool(catalog.kinds) or _tells_without_plots(catalog.runs),
            catalog.runs.rejoined,
            len(catalog.failures),
            view.filter,
            view.combine,
            view.pinned,
            view.system and len(catalog.system_revisions),
            view.style.panel,
            moves,
        )
        if catalog.styles is not self._rules:
            self._rules = catalog.styles
            self._globs = [(p, style) for p, style in self._rules.items() if set(p) & set("*?[")]
            self._logged_styles.clear()
        elif basis == self._basis:
            return
        self._basis = basis
        kinds_per_name = Counter(name for name, _ in catalog.kinds)
        plots = [
            PanelKey(name, kind)
            for name, kind in catalog.kinds
            # A worker that came back may have replaced a plot by one of another kind.
            if kinds_per_name[name] == 1 or any(t.kind == kind for t in catalog.traces(name))
        ]
        plots.sort(key=lambda key: (key.name not in catalog.failures, _dashboard_order(key)))
        self.scalar_names = [key.name for key in plots if key.entry.has_lines]
        endings = Counter(name.rpartition("/")[2] for name in self.scalar_names)
        self.members = {}
        for name, kind in plots:
            title = self._title(name, view, endings) if KINDS[kind].has_lines else name
            self.members.setdefault(PanelKey(title, kind), []).append(name)
        if has_workers:
            self.members[WORKERS_PANEL] = []
        for name in sorted(catalog.system_revisions, key=natural_order) if view.system else ():
            taken = {key.name for key in self.members}
            self.members[PanelKey(unused_name(_system_title(name), taken), Scalar.kind)] = [name]
        self.telling = telling_places(key.title for key in self.members)
        passing = [
            key
            for key, names in self.members.items()
            if any(matches(name, view.filter) for name in (key.title, *names))
        ]
        self._pinned = [key for key in dict.fromkeys(view.pinned) if key in passing]
        self.keys = [*self._pinned, *(key for key in passing if key not in self._pinned)]

    def style(self, key: PanelKey, view: View) -> Style:
        names = self.members[key]
        logged = functools.reduce(lambda below, name: self._logged(name).over(below), names, PLAIN)
        if len(names) > 1 or key.name not in names:
            logged = self._rules.get(key.name, PLAIN).over(logged)
        # Log axes for all panels are meant for the lines.
        shared = view.style
        if not key.entry.has_lines:
            shared = Style(workers=shared.workers, history=shared.history)
        chosen = view.styles.get(key.name, PLAIN).over(shared)
        if scalar_on_x(chosen) and any(map(is_system, names)):  # their steps are not the job's
            chosen = msgspec.structs.replace(chosen, x=None)
        if chosen.x not in (None, logged.x or "step"):  # the job's limits are for the other axis
            logged = msgspec.structs.replace(logged, xlim=None)
        return chosen.over(logged)

    def sections(self) -> list[tuple[str, list[PanelKey]]]:
        """Groups the panels by the first part of their names.

        If that would push a loss off the first screen, the losses get a section of their own.
        """
        pinned = [("pinned", self._pinned)] if self._pinned else []
        rest = [key for key in self.keys if key not in self._pinned]
        sections = _by_prefix(rest)
        in_order = [key for _, keys in sections for key in keys]
        if any(self._is_loss(key) for key in in_order[_FIRST_SCREEN:]):
            losses = [key for key in rest if self._is_loss(key)][:_FIRST_SCREEN]
            sections = [("loss", losses), *_by_prefix([key for key in rest if key not in losses])]
        return [*pinned, *sections]

    def _is_loss(self, key: PanelKey) -> bool:
        return key.entry.has_lines and any(map(_is_loss, self.members[key]))

    def _title(self, name: str, view: View, endings: Counter[str]) -> str:
        title = view.styles.get(name, PLAIN).over(view.style).panel
        if title is None:
            title = self._logged(name).panel
        if title is None and view.combine and endings[ending := name.rpartition("/")[2]] > 1:
            title = ending
        return title or name

    def _logged(self, name: str) -> Style:
        """Returns the job's style. The exact name beats a glob, and a later glob an earlier."""
        if is_system(name):
            return _SYSTEM_STYLE
        if (style := self._logged_styles.get(name)) is None:
            style = PLAIN
            for pattern, rule in self._globs:
                style = rule.over(style) if fnmatchcase(name, pattern) else style
            style = self._logged_styles[name] = self._rules.get(name, PLAIN).over(style)
        return style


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

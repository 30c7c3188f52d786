"""The labels and colours of runs. Each stays as it is while other runs come and go."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from plotcast.store.configs import Config, differing_keys, flattened, shortened, to_text
from plotcast.store.identity import unused_names

HUES = 8
_FEW_KEYS, _MOST_KEYS = 3, 5


class RunLabels:
    """Labels runs as `mnist` and `mnist (2)`, or like `mnist lr=0.01` once their configs differ.

    All of its dicts are by run id.
    """

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}
        self.numbered: dict[str, str] = {}
        """The names like `mnist (2)`, by which a run can be found whatever its label is."""
        self._names: dict[str, str] = {}
        self._settings: dict[str, Config] = {}  # the settings that each label shows

    def update(
        self, names: Mapping[str, str], changed: Iterable[str], config_of: Callable[[str], Config]
    ) -> None:
        """Labels the `changed` runs, which are new or may have a new config. `names` has all."""
        for run in [run for run, name in self._names.items() if names.get(run) != name]:
            for by_id in (self.labels, self.numbered, self._names, self._settings):
                by_id.pop(run, None)
        taken = {*self.numbered.values(), *self.labels.values()}
        # One iterator for each name goes on counting, so a thousand namesakes are labelled quickly.
        unused = functools.cache(lambda name: unused_names(name, taken))
        for run, name in names.items():
            if run not in self._names:
                self._names[run] = name
                self.labels[run] = self.numbered[run] = next(unused(name))
                taken.add(self.labels[run])
        groups: dict[str, list[str]] = {names[run]: [] for run in changed if run in names}
        for run, name in names.items():
            groups.get(name, []).append(run)
        for name, group in groups.items():
            if len(group) > 1 or group[0] in self._settings:
                self._describe(name, {run: flattened(config_of(run)) for run in group}, taken)

    def _describe(self, name: str, configs: dict[str, Config], taken: set[str]) -> None:
        pending = [run for run, config in configs.items() if not self._holds(run, config)]
        keys = _telling_keys(list(filter(None, configs.values()))) if pending else []
        unused = functools.cache(lambda label: unused_names(label, taken))
        for run in pending:
            settings = {key: configs[run][key] for key in keys if key in configs[run]}
            self._settings.pop(run, None)
            if self.labels[run] != self.numbered[run]:
                taken.discard(self.labels[run])
                unused.cache_clear()
            self.labels[run] = self.numbered[run]
            if settings:
                words = (f"{key}={shortened(value)}" for key, value in settings.items())
                self.labels[run] = next(unused(" ".join([name, *words])))
                self._settings[run] = settings
                taken.add(self.labels[run])

    def _holds(self, run: str, config: Config) -> bool:
        """Tells whether a run's label shows settings, and its config still has them."""
        return run in self._settings and self._settings[run].items() <= config.items()


def _telling_keys(configs: Sequence[Config]) -> list[str]:
    """Returns all keys that differ if they are few, and else enough to tell the runs apart."""
    chosen = keys = differing_keys(configs)
    if len(keys) > _FEW_KEYS:
        chosen, groups = [], 1
        for key in keys:
            found = len({tuple(to_text(c.get(k)) for k in (*chosen, key)) for c in configs})
            if found > groups and len(chosen) < _MOST_KEYS:
                chosen, groups = [*chosen, key], found
    return list(dict.fromkeys(key for config in configs for key in config if key in chosen))


class Hues:
    """The colours of runs and workers. They follow from the order of arrival, so fronts agree."""

    def __init__(self) -> None:
        self.runs: dict[str, int] = {}
        self.workers: dict[tuple[str, str], int] = {}

    def update(self, runs: Collection[str], workers: Collection[tuple[str, str]]) -> None:
        self.runs = {run: hue for run, hue in self.runs.items() if run in runs}
        self.workers = {key: hue for key, hue in self.workers.items() if key in workers}
        uses = Counter(self.runs.values())
        for run in (run for run in runs if run not in self.runs):
            self.runs[run] = _least_used(uses, [])
        uses = Counter(self.workers.values())
        for run, worker in (key for key in workers if key not in self.workers):
            # A rank gets the same hue in every viewer, if that is free.
            wished = [int(worker) % HUES] if worker.isdecimal() else []
            self.workers[run, worker] = _least_used(uses, wished)


def _least_used(uses: Counter[int], wished: list[int]) -> int:
    hue = min((*wished, *range(HUES)), key=uses.__getitem__)
    uses[hue] += 1
    return hue

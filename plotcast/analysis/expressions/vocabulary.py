"""The names and config keys that some runs have, against which an expression is read."""

import difflib
from collections.abc import Iterable

from plotcast.analysis.expressions.syntax import Measure, Setting, Value
from plotcast.store.configs import flattened
from plotcast.store.runs import Runs


class Vocabulary:
    def __init__(self, runs: Runs, names: Iterable[str]) -> None:
        self.keys = dict.fromkeys(key for run in runs.ids() for key in flattened(runs.config(run)))
        self.names = dict.fromkeys(name for name in names if not name.startswith("\0"))
        self.results = dict.fromkeys(n for p in runs.presences.values() for n in p.about.summary)

    def problem(self, value: Value) -> str | None:
        """If no run has it."""
        if isinstance(value, Setting) and value.key not in self.keys:
            close = nearest(value.key, self.keys)
            hint = f"did you mean config.{close}?" if close else "no run has a config"
            return f"no run has {value}; {hint}"
        if not isinstance(value, Measure):
            return None
        names = self.names | self.results if value.function == "summary" else self.names
        if any(map(value.matches, names)):
            return None
        if value.name in self.results:
            return f"{value.name} is no series; did you mean summary({value.name})?"
        close = nearest(value.name, self.names | self.results)
        return f"no run logged {value.name}" + (f"; did you mean {close}?" if close else "")

    def meaning(self, word: str) -> Value | None:
        """Of a bare key or name."""
        if word in self.keys:
            return Setting(word)
        return Measure("summary", word) if word in self.names or word in self.results else None

    def suggestion(self, word: str) -> Value | None:
        close = nearest(word, self.keys | self.names | self.results, cutoff=0.6)
        return self.meaning(close) if close else None


def nearest(word: str, known: Iterable[str], cutoff: float = 0.0) -> str | None:
    by_lower = {each.lower(): each for each in known}
    # `lr` is nearer to `optimizer.lr` than their letters say.
    ends = [each for each in by_lower if each.endswith((f".{word.lower()}", f"/{word.lower()}"))]
    close = ends or difflib.get_close_matches(word.lower()[:200], by_lower, 1, cutoff)
    return by_lower[close[0]] if close else None

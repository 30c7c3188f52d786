"""The columns that a table of runs has when nobody has chosen any."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from plotcast.analysis.expressions.subjects import Subject
from plotcast.analysis.expressions.syntax import Measure, Setting
from plotcast.store.configs import differing_keys
from plotcast.store.runs import natural_order

_HELD_OUT = re.compile(r"(?<![a-z])(val|valid|validation|eval|test)(?![a-z])")
_SCORE = re.compile(r"loss|acc|score|reward|return|error|perplexity|ppl|bleu|f1|auc|map|top")
_COST = re.compile(
    r"loss|err|perplexity|ppl|lpips|regret|latency|cross_?entropy"
    r"|(?<![a-z])(r?mse|map?e|[wc]er|fid|nll|time|bp[bc]|kl)(?![a-z])"
)
_BOOKKEEPING = re.compile(r"^time/|epoch$|step$|runtime|per_second|learning_rate|(?<![a-z])lr$")


def differing_settings(runs: Sequence[Subject]) -> list[Setting]:
    return [Setting(key) for key in differing_keys([r.settings for r in runs if r.settings])]


def main_metrics(runs: Sequence[Subject]) -> list[Measure]:
    """All of them, those that most likely judge a run first."""
    counts = Counter(name for run in runs for name in run.summary)
    return ranked_metrics(counts, {name for run in runs for name in run.results})


def ranked_metrics(counts: Mapping[str, int], results: Collection[str]) -> list[Measure]:
    """`counts` says how many runs have each name; `results` are those given to `set_summary`."""

    def rank(name: str) -> tuple[object, ...]:
        lower = name.lower()
        tests = (name in results, _SCORE.search(lower), _HELD_OUT.search(lower))
        is_minor = bool(_BOOKKEEPING.search(lower)) and name not in results
        return is_minor, *(not each for each in tests), -counts[name], natural_order(name)

    return [Measure("summary", name) for name in sorted(counts, key=rank)]


def is_best_low(name: str) -> bool:
    """A guess, which only decides the direction in which a column is sorted first."""
    return bool(_COST.search(name.lower()))

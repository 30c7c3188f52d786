"""What `plotcast diff` says, as the page's Differences gets it."""

from collections.abc import Iterable, Sequence
from typing import Any

from plotcast.analysis.comparing import wording
from plotcast.analysis.comparing.comparison import compare_resume, compare_runs
from plotcast.analysis.runs.run import Run
from plotcast.store.traces import TraceCatalog


def comparison_of(
    shown: Sequence[Run], others: Iterable[Run], catalog: TraceCatalog
) -> dict[str, Any] | None:
    """Returns None unless two runs are shown, or one that has logged some steps twice."""
    if len(shown) == 2:
        earlier, later = sorted(shown, key=lambda run: run.started)
        found = compare_runs(earlier, later, catalog, others)
    elif len(shown) != 1 or not (found := compare_resume(shown[0], catalog)).steps:
        return None
    diff = wording.diff_lines(found, is_full=False)
    return {"heading": wording.heading(found), "rows": wording.rows(found), "diff": diff}

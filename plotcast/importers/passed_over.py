"""The files in a directory that may hold a run's values but are not read, and why."""

from collections.abc import Iterable

from plotcast.support import notices

BESIDE_RECORDINGS = "there are recordings too; to read such a log, name it"
BESIDE_RICHER = "each folder gives only its richest log; to read another, name it"
NO_STEP = "a table needs a column such as `step`; add one, or name the file to count its rows"
OWN_EXPORT = "an export repeats the recordings that it was made from; to read it, name it"
MLFLOW_DATABASE = "plotcast reads MLflow's `mlruns` folders, but not its databases"
WANDB = "plotcast does not read W&B's own files; download a run's history as CSV"

_MOST_NAMED = 5


class PassedOver:
    def __init__(self) -> None:
        self._paths: dict[str, list[str]] = {}  # by reason

    def __bool__(self) -> bool:
        return bool(self._paths)

    def add(self, reason: str, paths: Iterable[str]) -> None:
        for path in paths:
            self._paths.setdefault(reason, []).append(path)

    def messages(self) -> list[str]:
        """Returns one for each reason, since a data set may have thousands of tables."""
        found = []
        for reason, paths in self._paths.items():
            more = f" and {len(paths) - _MOST_NAMED:,} more" if paths[_MOST_NAMED:] else ""
            named = f"{', '.join(paths[:_MOST_NAMED])}{more}"
            found.append(notices.printable(f"passed over {named}: {reason}"))
        return found

"""`run.watch`: plotcast's own watch, under W&B's names and at the run's step."""

from typing import Any

from plotcast.integrations.wandb._history import History
from plotcast.publisher.publisher import Publisher

_PARTS = {"weights": "parameters", "gradients": "gradients"}


class WatchLogger:
    def __init__(self, publisher: Publisher, history: History, log: str, graph: str) -> None:
        self._publisher, self._history, self._log, self._graph = publisher, history, log, graph

    def histogram(self, name: str, values: Any, step: Any) -> None:
        _, part, parameter = name.split("/", 2)
        if self._log in ("all", _PARTS[part]):
            own = f"{_PARTS[part]}/{self._graph}{parameter}"
            self._publisher.histogram(own, values, self._history.step)

    def scalar(self, name: str, value: Any, step: Any) -> None:
        self._publisher.scalar(name, value, self._history.step)

    def table(self, name: str, table: Any, step: Any, *, columns: Any) -> None:
        self._publisher.table(name, table, self._history.step, columns=columns)

"""W&B's Table."""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from plotcast.inputs.values import label_text
from plotcast.integrations.wandb._media import Html, Image, Media
from plotcast.publisher.publisher import Publisher


class Table(Media):
    kind = "table"

    def __init__(
        self,
        columns: Any = None,
        data: Any = None,
        rows: Any = None,
        dataframe: Any = None,
        **_: Any,
    ) -> None:
        data = next((each for each in (dataframe, data, rows) if each is not None), ())
        if hasattr(data, "itertuples"):
            columns, data = data.columns, data.itertuples(index=False, name=None)
        self.columns = list(("Input", "Output", "Expected") if columns is None else columns)
        self.data = [list(row) for row in (data.tolist() if hasattr(data, "tolist") else data)]

    def add_data(self, *cells: Any) -> None:
        self.data.append(list(cells))

    add_row = add_data

    def add_column(self, name: str, data: Any, optional: bool = False) -> None:
        self.data = self.data if self.columns else [[] for _ in data]
        self.data = [[*row, cell] for row, cell in zip(self.data, data, strict=True)]
        self.columns.append(name)

    def add_computed_columns(self, fn: Callable[[int, dict[str, Any]], Mapping[str, Any]]) -> None:
        added = [fn(n, dict(zip(self.columns, row, strict=True))) for n, row in self.iterrows()]
        for name in added[0] if added else ():
            self.add_column(name, [each[name] for each in added])

    def get_column(self, name: str, convert_to: str | None = None) -> Any:
        number = self.columns.index(name)
        cells = [row[number] for row in self.data]
        return np.array(cells) if convert_to == "numpy" else cells

    def get_dataframe(self) -> Any:
        return import_module("pandas").DataFrame(self.data, columns=self.columns)

    def iterrows(self) -> Iterator[tuple[int, list[Any]]]:
        return enumerate(self.data)

    def _log(self, publisher: Publisher, name: str, step: Any) -> None:
        rows = [[_cell(each) for each in row] for row in self.data]
        publisher.table(name, rows, step, columns=[label_text(each) for each in self.columns])


def _cell(value: Any) -> Any:
    if not isinstance(value, Media):
        return value
    if value._error:
        raise value._error
    if isinstance(value, Image) and value.array is not None:
        return np.concatenate(value.array, axis=1)
    return value._text if isinstance(value, Html) else f"[{value.kind}]"

"""Panels that are rows of text, which the page shows as HTML. static/sheet.js reads them."""

from typing import Any

from plotcast.viewer.dashboard.tabular import Tabular, tabular_of
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panels.scene import Scene
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey


class SheetRows:
    """What the page has of one panel. Of rows that only grow in number, it gets the new ones."""

    def __init__(self, panels: Panels, key: PanelKey) -> None:
        self.box: Box | None = None
        """Where the card has left room for them."""
        self._panels, self._key = panels, key
        self._sheet = self._sent = Tabular((), (), lambda _: ())

    def draw(self, painter: Painter, box: Box, scene: Scene) -> None:
        """Stands in for the kind's drawer."""
        self._sheet = tabular_of(self._panels, self._key, scene, painter.theme)
        self.box = box

    def news(self) -> tuple[dict[str, Any], bytes]:
        sheet, sent, self._sent = self._sheet, self._sent, self._sheet
        pairs = enumerate(zip(sent.keys, sheet.keys, strict=False))
        shorter = min(len(sent.keys), len(sheet.keys))
        keep = next((place for place, (old, new) in pairs if old != new), shorter)
        keep = keep if sheet.columns == sent.columns else 0
        rows = [sheet.row_at(place) for place in range(keep, len(sheet.keys))]
        return {"type": "sheet", "columns": sheet.columns, "keep": keep, "rows": rows}, b""

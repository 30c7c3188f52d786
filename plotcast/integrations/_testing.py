"""The board behind the pytest fixture."""

from pathlib import Path

from plotcast.errors import PlotcastError
from plotcast.publisher.lifecycle import flush_all
from plotcast.reading.board import Board
from plotcast.store.identity import Selection
from plotcast.store.traces import TraceCatalog
from plotcast.support.files import file_stem
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import ViewerEntry
from plotcast.transport.network import Network
from plotcast.viewer.subscriber import FrontSubscriber

_FLUSH_SECONDS = 10.0


class CurrentBoard(Board):
    """Each lookup first takes in all that this process has logged, so a test need not poll."""

    def __init__(self) -> None:
        self.launch = new_id()
        entry = ViewerEntry(id=new_id(), selection=Selection(launch=self.launch))
        self._subscriber = FrontSubscriber(entry, None, Network(), None)
        self._is_open = True

    @property
    def _catalog(self) -> TraceCatalog:  # type: ignore[override]
        if self._is_open:
            flush_all(_FLUSH_SECONDS)
            self._subscriber.poll()
        return self._subscriber.catalog

    def save(self, out: Path, test: str) -> str:
        """Draws the dashboard, and returns a line that says where it is, or why there is none."""
        from plotcast.viewer.fronts.headless import Headless  # it imports matplotlib

        if not self.names():
            return "the test published nothing"
        directory = out / file_stem(test.replace("tests/", "", 1))
        try:
            Headless(
                self._catalog, directory, "", lambda: self._subscriber.stats().rejected
            ).finish()
        except PlotcastError as error:
            return str(error)
        return f"dashboard: {directory / 'dashboard.png'}"

    def __enter__(self) -> "CurrentBoard":
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_open = False
        self._subscriber.close()

"""The `plotcast_board` fixture. pytest loads this in every run, so it imports little."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from plotcast.support.platforms import require_support

if TYPE_CHECKING:
    from plotcast.reading.board import Board

__all__ = ["plotcast_board"]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("plotcast").addoption(
        "--plotcast-out",
        default="plotcast-out",
        metavar="DIR",
        help="where the dashboards of failed tests go (default: plotcast-out)",
    )


@pytest.fixture
def plotcast_board(monkeypatch: pytest.MonkeyPatch) -> Iterator[Board]:
    """All that the test and its subprocesses publish. If it fails, that is saved as pictures."""
    require_support()
    from plotcast.integrations import _testing

    with _testing.CurrentBoard() as board:
        monkeypatch.setenv("PLOTCAST_LAUNCH", board.launch)
        monkeypatch.setenv("PLOTCAST_AUTO_RECORD", "0")
        monkeypatch.delenv("PLOTCAST_DISABLE", raising=False)
        yield board


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    board = (getattr(item, "funcargs", None) or {}).get("plotcast_board")
    if report.when == "call" and report.failed and board is not None:
        out = Path(item.config.invocation_params.dir, item.config.getoption("--plotcast-out"))
        report.sections.append(("plotcast", board.save(out, item.nodeid)))

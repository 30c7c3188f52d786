"""The `plotcast_board` fixture. pytest loads this in every run, so it imports little."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from plotcast.integrations._testing import CurrentBoard
    from plotcast.store.board import Board

__all__ = ["plotcast_board"]

_BOARD: "pytest.StashKey[CurrentBoard]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("plotcast").addoption(
        "--plotcast-out",
        default="plotcast-out",
        metavar="DIR",
        help="where the dashboards of failed tests go (default: plotcast-out)",
    )


@pytest.fixture
def plotcast_board(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator["Board"]:
    """All that the test and its subprocesses publish. If it fails, that is saved as pictures."""
    from plotcast.integrations import _testing

    with _testing.CurrentBoard() as board:
        monkeypatch.setenv("PLOTCAST_LAUNCH", board.launch)
        monkeypatch.delenv("PLOTCAST_DISABLE", raising=False)
        request.node.stash[_BOARD] = board
        yield board
        del request.node.stash[_BOARD]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.when == "call" and report.failed and _BOARD in item.stash:
        out = Path(item.config.invocation_params.dir, item.config.getoption("--plotcast-out"))
        report.sections.append(("plotcast", item.stash[_BOARD].save(out, item.nodeid)))

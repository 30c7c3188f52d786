import pytest

from plotcast.importers import following


@pytest.fixture(autouse=True)
def brief_rests(monkeypatch):
    """Keeps a viewer looking at its logs, whatever a look has cost.

    An idle viewer rests 400 times as long as it worked. So an import or a garbage collection of
    75 ms in one look would outlast the 30 s that a test waits for a condition.
    """
    monkeypatch.setattr(following, "_LONGEST_REST_SECONDS", 0.5)

"""The page's Differences says what `plotcast diff` says."""

import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import plotcast
from tests.cli.running import invoke
from tests.cli.test_diff import DATA, EDITED, TRAIN
from tests.support import python, succeed

pytestmark = pytest.mark.screens
OPEN = '#{"workspace":{"section":"differences"}}'


def test_two_runs_get_the_commands_rows_and_their_code_as_text(serve, visit):
    Path("train.py").write_text(TRAIN)
    for text, lr in ((DATA, "0.01"), (EDITED + "# <img src=x onerror=alert(1)>\n", "0.02")):
        Path("data.py").write_text(text)
        succeed([sys.executable, "-B", "train.py", lr, "200"])
    summary, diff = invoke("diff", *(run.id for run in plotcast.runs())).split("\n\n", 1)
    heading, *rows = summary.splitlines()
    shown = visit(serve().url + OPEN).get_by_role("group", name="Differences")
    expect(shown.get_by_role("heading")).to_have_text(heading)
    expect(shown.locator("dd")).to_have_text([row[9:] for row in rows])
    assert shown.locator("pre").text_content() == diff
    expect(shown.locator(".added")).to_have_count(4)


def test_one_run_says_whether_its_resume_reproduced(serve, visit):
    job = """
        with plotcast.Publisher("job", id="abcdef") as pub:
            for step in range(int(sys.argv[1]), 20):
                pub.scalar("loss", step + int(sys.argv[1]) * (step > 14), step=step)
    """
    for first in ("0", "10"):
        succeed([*python(job), first])
    shown = visit(serve().url + OPEN).get_by_role("group", name="Differences")
    expect(shown).to_contain_text("reproduced up to step 14; at step 15, loss is 25 against 15")

import pytest

import plotcast
import screens
from tests.support import PLOTCAST, require


@pytest.fixture(scope="module")
def browser():
    require(screens.find_chromium(), "Chromium; scripts/test installs it")
    with screens.chromium() as launched:
        yield launched


@pytest.fixture
def serve(start):
    """Starts a viewer. The process has its page's address as `.url`."""

    def start_viewer(*arguments, **options):
        process = start([*PLOTCAST, "view", "--web", *arguments], **options)
        process.url = screens.printed_url(process.stderr)
        return process

    return start_viewer


@pytest.fixture
def pub():
    with plotcast.Publisher("test") as publisher:
        yield publisher


@pytest.fixture
def viewer(pub, serve):
    process = serve()
    yield process
    pub.close()
    process.terminate()
    assert "Traceback" not in process.communicate(timeout=30)[1]


@pytest.fixture
def visit(browser):
    """Opens a page in a browser profile of its own. A script error fails the test."""
    contexts, errors = [], []

    def open_page(url, **options):
        contexts.append(
            browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options)
        )
        page = contexts[-1].new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def page(viewer, visit):
    return visit(viewer.url)

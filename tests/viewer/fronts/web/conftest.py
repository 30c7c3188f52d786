import pytest

import plotcast
import screens
from tests.support import PLOTCAST, require

# The digest of what Playwright adds for a screenshot in Firefox, which the page's policy blocks.
SCREENSHOT_STYLE = "YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA="


@pytest.fixture(scope="module")
def browser(request):
    name = getattr(request, "param", "chromium")
    require(getattr(screens, f"find_{name}")(), f"{name}; scripts/test installs it")
    with getattr(screens, name)() as launched:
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
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not [each for each in errors if SCREENSHOT_STYLE not in str(each)]


@pytest.fixture
def page(viewer, visit):
    return visit(viewer.url)

"""Real browsers and a virtual screen, for tests and benchmarks."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from typing import IO

from playwright.sync_api import Browser, sync_playwright

# It must talk to nothing but the page.
_QUIET = ("background-networking", "component-update", "sync", "quic", "domain-reliability")


def find_chromium() -> str | None:
    names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    flags = [f"--disable-{feature}" for feature in _QUIET]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=flags)
        with contextlib.closing(browser):
            yield browser


def find_firefox() -> str | None:
    names = (os.environ.get("FIREFOX", ""), "firefox-esr", "firefox")
    return next(filter(None, map(shutil.which, names)), None)


@contextlib.contextmanager
def firefox() -> Iterator[Browser]:
    """Mozilla's own build, driven through WebDriver BiDi. It can look up no name."""
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=find_firefox(),
            firefox_user_prefs={"network.dns.disabled": True},
        )
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def virtual_screen() -> Iterator[str]:
    """Yields the value for DISPLAY."""
    reader, writer = os.pipe()
    options = ["-screen", "0", "1600x1000x24", "-nolisten", "tcp", "-noreset"]
    command = ["Xvfb", "-displayfd", str(writer), *options]
    with subprocess.Popen(command, pass_fds=[writer], stderr=subprocess.DEVNULL) as server:
        os.close(writer)
        try:
            with open(reader) as announced:
                display = f":{announced.readline().strip()}"
            yield display
        finally:
            server.terminate()  # lets it remove its socket


def printed_url(messages: IO[str]) -> str:
    """Reads a viewer's messages up to its page's address."""
    for line in messages:
        if found := re.search(r"http://\S+", line):
            return found[0]
    raise RuntimeError("the viewer ended without printing an address")

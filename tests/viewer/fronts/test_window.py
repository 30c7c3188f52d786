"""The real window, on a virtual screen with a window manager."""

import os
import pty
import shutil
import subprocess
import sys

import numpy as np
import PIL.ImageGrab
import pypdf
import pytest

import plotcast
from screens import virtual_screen
from tests.support import PLOTCAST, python, require, run, succeed, summary_of, wait_until

EDITOR = """
import tkinter
root = tkinter.Tk()
root.title("editor")
root.geometry("100x50+1400+900")
root.bind("<Key>", lambda event: print(event.char, flush=True))
root.after(100_000, root.destroy)
root.mainloop()
"""
RED, GREEN = (255, 0, 0), (0, 255, 0)


@pytest.fixture(params=["tk", "qt"])
def screen(request, monkeypatch, start):
    tools = ("Xvfb", "openbox", "xdotool")
    require(all(map(shutil.which, tools)), f"{', '.join(tools)}; scripts/test installs them")
    with virtual_screen() as display:
        monkeypatch.setenv("DISPLAY", display)
        monkeypatch.setenv("PLOTCAST_TOOLKIT", request.param)
        monkeypatch.delenv("QT_QPA_PLATFORM", raising=False)
        start(["openbox"], stderr=subprocess.DEVNULL)
        wait_until(lambda: run(["xdotool", "get_desktop"]).returncode == 0)
        yield


def xdotool(*arguments):
    return succeed(["xdotool", *map(str, arguments)]).stdout.strip()


def window_named(title):
    search = ["xdotool", "search", "--onlyvisible", "--name", f"^{title}$"]
    return wait_until(lambda: run(search).stdout.split())[0]


def area_of(colour):
    pixels = np.asarray(PIL.ImageGrab.grab(xdisplay=os.environ["DISPLAY"]))
    return int((pixels[..., :3] == colour).all(axis=2).sum())


def show(pub, colour, name="picture"):
    pub.image(name, np.full((8, 8, 3), colour, np.uint8))


def click(window):
    xdotool("mousemove", "--window", window, 300, 20, "click", 1)


def test_it_updates_live_and_never_takes_the_focus(screen, start):
    editor = start([sys.executable, "-c", EDITOR])
    editing = window_named("editor")
    wait_until(lambda: run(["xdotool", "getactivewindow"]).stdout.strip() == editing)
    viewer = start([*PLOTCAST, "view", "--window"])
    window = window_named("plotcast")
    with plotcast.Publisher() as pub:
        for colour, key in ((RED, "a"), (GREEN, "b")):
            show(pub, colour)
            wait_until(lambda colour=colour: area_of(colour) > 200_000)
            assert xdotool("getactivewindow") == editing
            xdotool("key", key)
            assert editor.stdout.readline() == f"{key}\n"
        xdotool("windowsize", window, 500, 400)
        wait_until(lambda: 20_000 < area_of(GREEN) < 100_000)
        click(window)
        wait_until(lambda: xdotool("getactivewindow") == window)
        xdotool("key", "q")
        assert viewer.wait(30) == 0
    assert "Traceback" not in viewer.stderr.read()


def test_scrolling_turns_the_page(screen, start):
    start([*PLOTCAST, "view", "--window"])
    with plotcast.Publisher() as pub:
        for number in range(13):
            show(pub, RED if number < 12 else GREEN, f"picture/{number}")
        wait_until(lambda: area_of(RED) > 200_000)
        assert area_of(GREEN) == 0
        xdotool("mousemove", "--window", window_named("plotcast"), 300, 300, "click", 5)
        wait_until(lambda: area_of(GREEN) > 10_000 and area_of(RED) == 0)


def test_the_pointer_zooms_and_pans_and_keys_toggle_and_save(screen, start, tmp_path):
    viewer = start([*PLOTCAST, "view", "--window"])
    window = window_named("plotcast")
    halves = np.zeros((100, 100, 3), np.uint8)
    halves[:, :50], halves[:, 50:] = RED, GREEN

    def drag(button, start, end):
        moves = [("mousemove", "--window", window, *point) for point in (start, end)]
        xdotool(*moves[0], "mousedown", button, *moves[1], "sleep", 0.1, "mouseup", button)

    with plotcast.Publisher() as pub:
        pub.image("picture", halves)
        wait_until(lambda: area_of(GREEN) > 100_000)
        click(window)
        wait_until(lambda: xdotool("getactivewindow") == window)
        drag(1, (100, 300), (300, 500))
        wait_until(lambda: area_of(GREEN) == 0 and area_of(RED) > 200_000)
        drag(3, (600, 400), (50, 400))
        wait_until(lambda: area_of(GREEN) > area_of(RED))
        xdotool("key", "z")
        wait_until(lambda: min(area_of(RED), area_of(GREEN)) > 100_000)
        xdotool("key", "0")
        wait_until(lambda: area_of(RED) == 0)
        xdotool("key", "a", "Return")
        wait_until(lambda: area_of(RED) > 200_000)
        xdotool("key", "Escape", "slash", "x", "Return")
        wait_until(lambda: area_of(RED) == 0)
        xdotool("key", "d")
        wait_until(lambda: area_of((0x11, 0x14, 0x1A)) > 800_000)
        xdotool("key", "Escape", "slash", "p", "i", "Return", "p")
        (saved,) = wait_until(lambda: list(tmp_path.glob("plotcast-out/*.pdf")))
        (page,) = pypdf.PdfReader(saved).pages
        assert "picture" in page.extract_text()
        xdotool("key", "q")
        assert viewer.wait(30) == 0
    assert "Traceback" not in viewer.stderr.read()


def test_from_a_terminal_it_stays_after_the_job_and_keeps_the_status(screen, start):
    job = python("plotcast.Publisher().image('i', [[[0, 255, 0]]]); sys.exit(9)")
    ours, theirs = pty.openpty()
    process = start([*PLOTCAST, "run", "--window", "--out", "out", "--", *job], stderr=theirs)
    with open(ours) as terminal:
        assert any("close the window" in line for line in terminal)
        wait_until(lambda: area_of(GREEN) > 200_000)
        assert process.poll() is None
        click(window := window_named("plotcast"))
        wait_until(lambda: run(["xdotool", "getactivewindow"]).stdout.strip() == window)
        xdotool("key", "alt+F4")
        assert process.wait(30) == 9
    os.close(theirs)
    assert summary_of("out")["final"]


def test_a_job_can_open_the_window_itself(screen, start):
    code = "p = plotcast.Publisher(viewer='window'); p.image('i', [[[255, 0, 0]]]); input()"
    job = start(python(code))
    wait_until(lambda: area_of(RED) > 200_000)
    job.communicate("\n", timeout=60)
    wait_until(lambda: area_of(RED) == 0)


@pytest.mark.slow
@pytest.mark.parametrize("toolkit", ["tk", "qt"])
def test_a_display_that_does_not_work_falls_back_to_the_page(monkeypatch, toolkit):
    monkeypatch.setenv("DISPLAY", "unix:9876")
    monkeypatch.setenv("PLOTCAST_TOOLKIT", toolkit)
    monkeypatch.delenv("QT_QPA_PLATFORM", raising=False)
    job = python("plotcast.Publisher().scalar('x', 1)")
    said = succeed([*PLOTCAST, "run", "--window", "--", *job]).stderr
    assert "no toolkit works" in said
    assert "showing plots at http://127.0.0.1" in said
    assert list(summary_of("plotcast-out")["plots"]) == ["x"]

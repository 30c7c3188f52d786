"""Custom plots that hang, crash or eat memory."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import msgspec
import psutil
import pytest

from plotcast.store.traces import TraceCatalog
from plotcast.support.allowance import Allowance
from plotcast.viewer import custom_plots
from plotcast.viewer.fronts import headless
from plotcast.viewer.panels import custom
from plotcast.viewer.state.panels import Panels
from tests.cli.test_run import RUN, gone
from tests.support import python, run, summary_of, wait_until
from tests.viewer.pictures import Picture

GREEN = (0, 1, 0, 1)


@pytest.fixture
def impatient(monkeypatch):
    """Call it for short deadlines, which only plots that never return should meet."""

    def shorten(seconds=0.4):
        monkeypatch.setattr(custom_plots, "DEADLINE_SECONDS", seconds)
        monkeypatch.setattr(custom_plots, "SHORT_DEADLINE_SECONDS", seconds / 2)

    return shorten


def plot_that(act=lambda: None):
    """It notes each process that draws it. It is made here, so that it is pickled by value."""

    def plot(ax):
        with open("drawn-by", "a") as file:
            print(os.getpid(), file=file)
        act()
        ax.axhspan(0, 1, color="#00ff00")

    return plot


def drawn_by():
    return [int(pid) for pid in Path("drawn-by").read_text().split()]


HANGS = plot_that(lambda: sum(range(10**15)))  # and never lets go of the GIL
CRASHES = plot_that(lambda: ctypes.string_at(0))


@pytest.mark.slow
def test_the_panel_says_what_happened_and_the_next_plot_is_drawn(monkeypatch, pub, draw):
    monkeypatch.setattr(custom_plots, "MOST_BYTES", 2**28)
    faults = {
        "This plot was ended by SIGSEGV.": CRASHES,
        "This plot ended its process, with status 3.": plot_that(lambda: os._exit(3)),
        "This plot ran out of memory: it took over 0.25 GiB. Give it less data.": plot_that(
            lambda: (b"x" * 2**29, time.sleep(60))
        ),
        "This plot ran out of memory: it raised MemoryError: ": plot_that(lambda: bytes(2**60)),
    }
    for number, (said, plot) in enumerate(faults.items()):
        pub.plot(f"bad {number}", plot)
        pub.plot("sound", plot_that())
        assert draw(f"bad {number}").error == said
        assert len(draw("sound").where(GREEN, 5)[0]) > 50_000


def test_one_helper_draws_all_frames_whatever_they_print_and_through_sigterm(pub, draw, capfd):
    for _ in range(3):
        pub.plot("p", plot_that(lambda: (os.write(1, b"\xff" * 99), print("hello"))))
        assert draw("p").error is None
        os.kill(drawn_by()[-1], signal.SIGTERM)
    assert drawn_by() == [drawn_by()[0]] * 3 != [os.getpid()] * 3
    assert capfd.readouterr().out.count("hello") == 3


@pytest.mark.slow
def test_a_plot_that_keeps_hanging_costs_less_and_then_nothing(pub, draw, impatient):
    impatient()
    pub.plot("p", HANGS)
    assert "too slow: it was stopped after 0.4 s" in draw("p").error
    assert draw("p", width=500).error == draw("p").error
    pub.plot("p", HANGS)
    assert "stopped after 0.2 s" in draw("p").error
    pub.plot("p", HANGS)
    assert "this one was skipped" in draw("p").error
    assert [gone(pid) for pid in drawn_by()] == [True, True]
    impatient(20)
    pub.plot("sound", plot_that(lambda: time.sleep(0.5)))
    assert draw("sound").error is None


@pytest.mark.slow
def test_a_hang_on_one_board_does_not_shorten_the_deadline_on_another(pub, panels, draw, impatient):
    impatient()
    pub.plot("p", HANGS)
    assert "stopped after 0.4 s" in draw("p").error
    assert Panels(panels().catalog).custom_plots is panels().still().custom_plots
    other = Panels(TraceCatalog()).custom_plots
    with pytest.raises(custom_plots.TooSlowError, match=r"stopped after 0\.4 s"):
        other.render("p", ("test", "0"), draw("p").scene.layers[0].latest.pickled, (99, 99, 1))


@pytest.mark.slow
def test_a_quick_plot_on_a_busy_machine_is_drawn(pub, draw, impatient, start):
    """Each takes over 1.2 s by the wall's clock, in which it gets a tenth of a core at most."""
    pub.plot("p", plot_that())
    assert draw("p").error is None
    rival = start([sys.executable, "-c", "for _ in range(10**10): pass"])
    core = {max(os.sched_getaffinity(0))}
    for pid in (rival.pid, drawn_by()[0]):
        os.sched_setaffinity(pid, core)
    os.setpriority(os.PRIO_PROCESS, drawn_by()[0], os.getpriority(os.PRIO_PROCESS, 0) + 10)
    spin = "import time\nend = time.monotonic() + 1.2\nwhile time.monotonic() < end: pass"

    def in_a_thread():
        (thread := threading.Thread(target=exec, args=(spin, {}))).start()
        thread.join()

    acts = {
        "itself": lambda: exec(spin, {}),
        "thread": in_a_thread,
        "child": lambda: subprocess.run([sys.executable, "-S", "-c", spin], check=True),
    }
    impatient(1)
    for where, act in acts.items():
        pub.plot(where, lambda ax, act=act: (act(), ax.remove()))  # drawing axes would take long
        assert draw(where).error is None, where


@pytest.mark.parametrize(
    "act",
    [
        lambda: threading.Event().wait(),
        lambda: [time.sleep(0.005) for _ in range(10**5)],
        lambda: subprocess.run(["sleep", "90"], check=True),
        lambda: subprocess.run([sys.executable, "-c", "sum(range(10**11))"], check=True),
    ],
    ids=["blocks", "polls", "sleeping child", "busy child"],
)
@pytest.mark.slow
def test_a_plot_that_waits_for_ever_is_stopped(pub, draw, impatient, act):
    impatient()
    pub.plot("p", plot_that(act))
    assert "too slow: it was stopped after 0.4 s" in draw("p").error


def test_a_plot_that_never_gets_to_run_is_stopped(monkeypatch, pub, draw, panels):
    panels().custom_plots.helper.start()
    monkeypatch.setattr(custom_plots, "_LONGEST_WAIT_SECONDS", 0.5)
    pub.plot("p", plot_that(lambda: os.kill(os.getpid(), signal.SIGSTOP)))
    assert "stopped after 0.5 s, in which it could hardly run" in draw("p").error


@pytest.mark.slow
def test_a_hang_does_not_make_a_front_rest(pub, panels, draw, impatient):
    impatient()
    pub.plot("p", HANGS)
    costs, plots = [], panels().custom_plots
    plots.helper.start()
    allowance, began = Allowance(1), time.monotonic()
    allowance.spend = lambda cost, _began: costs.append(cost)
    with plots.charging(allowance):
        assert "too slow" in draw("p").error
    assert 0 < costs[0] <= time.monotonic() - began - 0.4


@pytest.mark.slow
def test_a_resting_plot_spares_other_workers_and_its_last_frame_is_in_the_files(
    pub, worker, sub, draw
):
    front, other = headless.Headless(sub._catalog, Path("out"), "", int), worker(1)
    for plot in (CRASHES, CRASHES, plot_that()):
        pub.plot("p", plot)
        other.plot("p", plot_that())
        assert len(draw("p").where(GREEN, 5)[0]) > 10_000
    front.update(True)
    assert "skipped" in summary_of("out")["plots"]["p"]["error"]
    front.finish()
    assert summary_of("out")["plots"]["p"]["error"] is None


@pytest.mark.parametrize("end", [lambda: time.sleep(60), lambda: os._exit(1)])
@pytest.mark.slow
def test_what_a_plot_started_ends_with_the_helper(pub, draw, impatient, end):
    impatient(1)
    sleep = ["sleep", "90"]
    pub.plot("p", lambda ax: (Path("child").write_text(str(subprocess.Popen(sleep).pid)), end()))
    assert draw("p").error
    wait_until(lambda: gone(int(Path("child").read_text())))


def test_an_untrusted_plot_is_not_unpickled_and_starts_no_helper(pub, draw):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

        def draw(self, ax): ...

    pub.plot("p", Trap())
    scene = draw("p").scene
    os.rmdir("unpickled")  # the trap works
    scene.custom_plots.helper.stop()
    before, (layer,) = psutil.Process().children(), scene.layers
    untrusted = msgspec.structs.replace(layer.latest, trusted=False)
    content = msgspec.structs.replace(layer.content, plots=(untrusted,))
    scene.layers = [msgspec.structs.replace(layer, content=content)]
    picture = Picture(400, 1)
    custom.draw(picture, picture.box, scene)
    assert "--allow-code" in scene.error
    assert (os.path.exists("unpickled"), psutil.Process().children()) == (False, before)


@pytest.mark.slow
def test_run_writes_its_files_and_strict_fails(monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(
        "import sys\n"
        "if '--tethered' in sys.orig_argv:\n"
        "    from plotcast.viewer import custom_plots\n"
        "    custom_plots.DEADLINE_SECONDS = 1\n"
    )
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"), prepend=os.pathsep)
    job = python("""
        pub = plotcast.Publisher()
        pub.plot("hangs", lambda ax: time.sleep(90))
        pub.plot("crashes", lambda ax: os.abort())
        pub.plot("sound", lambda ax: ax.plot([1, 2]))
    """)
    result = run([*RUN, "--strict", "--", *job])
    errors = {name: plot["error"] for name, plot in summary_of("out")["plots"].items()}
    assert (result.returncode, errors["sound"]) == (1, None)
    assert errors["crashes"] == "This plot was ended by SIGABRT."
    assert errors["hangs"].startswith("This plot is too slow: it was stopped after 1 s.")

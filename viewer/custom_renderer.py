"""The helper process in which custom plots are loaded and drawn. Only it runs their code."""

import contextlib
import fcntl
import os
import pickle
import resource
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from plotcast.errors import PlotcastError
from plotcast.inputs.secrets import masked_text
from plotcast.support import notices
from plotcast.viewer.custom_plots import REPLY, REQUEST, VIEWERS_SIGNALS
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.theme import LIGHT, TICK_SIZE

# Light in either theme, since the black lines of the user's code must stay visible.
_STYLE: Any = {
    "font.size": TICK_SIZE,
    "text.color": LIGHT.ink,
    "axes.edgecolor": LIGHT.border,
    "axes.labelcolor": LIGHT.muted,
    "axes.prop_cycle": cycler(color=list(LIGHT.hues)),
    "grid.color": LIGHT.grid,
    "xtick.color": LIGHT.border,
    "ytick.color": LIGHT.border,
    "xtick.labelcolor": LIGHT.muted,
    "ytick.labelcolor": LIGHT.muted,
    "figure.constrained_layout.h_pad": 0.02,
    "figure.constrained_layout.w_pad": 0.02,
}


def main(channel: socket.socket, lifeline: int, viewers_path: list[str]) -> None:
    os.setpgid(0, 0)  # so that what a plot starts can be killed with it
    _die_with_viewer(lifeline)
    for number in VIEWERS_SIGNALS:  # not SIG_IGN, which a plot's children would inherit
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, VIEWERS_SIGNALS)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it may print, though it is in the background
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # else each frame that crashes leaves a file
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # if memory runs out, the kernel takes this process and not the job
    sys.path[:] = viewers_path
    channel.set_inheritable(False)
    requests = channel.makefile("rb")
    _reply(channel, "")  # ready
    while header := requests.read(REQUEST.size):
        size, width, height, scale = REQUEST.unpack(header)
        _reply(channel, _try_to_render(requests.read(size), width, height, scale))


def _die_with_viewer(lifeline: int) -> None:
    """Has this process killed when the viewer, which holds the pipe's other end, is gone."""
    if sys.platform == "linux":  # the kernel does it, so it works while a plot holds the GIL
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    else:

        def watch() -> None:
            os.read(lifeline, 1)
            os.killpg(0, signal.SIGKILL)

        threading.Thread(target=watch, daemon=True).start()


def _reply(channel: socket.socket, result: Pixels | str) -> None:
    for stream in (sys.stdout, sys.stderr):  # this process ends by SIGKILL, which flushes nothing
        with contextlib.suppress(Exception):
            stream.flush()
    if isinstance(result, str):
        rows, body = 0, result.encode(errors="backslashreplace")
    else:
        rows, body = len(result), result.tobytes()
    with contextlib.suppress(ConnectionError):  # the viewer is gone
        channel.sendall(REPLY.pack(len(body), rows) + body)


def _try_to_render(pickled: bytes, width: int, height: int, scale: float) -> Pixels | str:
    try:
        with _own_modules(first=True):
            loaded = pickle.loads(pickled)
        with _own_modules(first=False):
            return _render(loaded, width, height, scale)
    except PlotcastError as error:
        return str(error)
    except ModuleNotFoundError as error:
        return (
            f"This plot needs the module {error.name!r}, which the viewer cannot import. Install "
            "it, add it to PYTHONPATH, or use cloudpickle.register_pickle_by_value in the job."
        )
    except MemoryError as error:
        return f"This plot ran out of memory: it raised {notices.describe(error, masked_text)}"
    except BaseException as error:  # noqa: BLE001 (the user's code may do anything)
        return f"This plot raised {notices.describe(error, masked_text)}"


@contextlib.contextmanager
def _own_modules(*, first: bool) -> Iterator[None]:
    """Lets a plot import from the working directory, before or after all other folders.

    While it draws, matplotlib imports modules too, which the user's files must not shadow.
    """
    path = sys.path
    sys.path = ["", *path] if first else [*path, ""]
    try:
        yield
    finally:
        sys.path = path


def _render(plot: Any, width: int, height: int, scale: float) -> Pixels:
    dpi = 72 * scale
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would repeat with every frame
        # The half pixel keeps rounding from making the figure one too small.
        figure = Figure(((width + 0.5) / dpi, (height + 0.5) / dpi), dpi, layout="constrained")
        canvas = FigureCanvasAgg(figure)
        getattr(plot, "draw", plot)(figure.add_subplot())
        canvas.draw()
        return np.array(canvas.buffer_rgba())


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]), sys.argv[3:])

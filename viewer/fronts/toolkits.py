"""A top-level window around a matplotlib canvas, by Tk or Qt.

pyplot's own windows take the keyboard when they open and raise themselves, so these are made here.
"""

import os
import subprocess
import sys
from typing import Any, Protocol

from matplotlib.figure import Figure

from plotcast.errors import PlotcastError
from plotcast.support import environment, notices
from plotcast.support.processes import python_command


class Shell(Protocol):
    @property
    def is_open(self) -> bool: ...
    def handle_events(self, patience: float) -> None:
        """Handles the pending events, after waiting up to `patience` seconds for one."""

    def close(self) -> None: ...


class _TkShell:
    def __init__(self, figure: Figure, title: str) -> None:
        import tkinter

        from matplotlib.backends.backend_tkagg import FigureCanvasTkAgg

        self.is_open = True
        self._root = root = tkinter.Tk(className="plotcast")
        root.withdraw()
        root.title(title)
        # "Active" tells the window manager to give it no focus. Once it is up, clicks may.
        root.focusmodel("active")
        root.bind("<Visibility>", lambda _: root.focusmodel("passive"))
        root.protocol("WM_DELETE_WINDOW", lambda: setattr(self, "is_open", False))
        FigureCanvasTkAgg(figure, root).get_tk_widget().pack(fill="both", expand=True)
        density = max(1, root.winfo_fpixels("1i") / 96)  # matplotlib applies it only once shown
        width, height = (round(side * density) for side in figure.canvas.get_width_height())
        width, height = _within(
            (width, height), root.winfo_screenwidth(), root.winfo_screenheight()
        )
        root.geometry(f"{width}x{height}")
        root.deiconify()

    def handle_events(self, patience: float) -> None:
        if patience:
            timer = self._root.after(round(patience * 1000), lambda: None)
            self._root.tk.dooneevent(0)
            self._root.after_cancel(timer)
        self._root.update()

    def close(self) -> None:
        self._root.destroy()


class _QtShell:
    def __init__(self, figure: Figure, title: str) -> None:
        from matplotlib.backends import qt_compat
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg

        _check_qt_can_start()
        qt: Any = qt_compat
        self._canvas: Any = FigureCanvasQTAgg(figure)
        self._application = qt.QtWidgets.QApplication.instance()
        self._timer = qt.QtCore.QTimer()
        self._waiting = qt.QtCore.QEventLoop.ProcessEventsFlag.WaitForMoreEvents
        self._canvas.setWindowTitle(title)
        self._canvas.setAttribute(qt.QtCore.Qt.WidgetAttribute.WA_ShowWithoutActivating)
        screen = self._canvas.screen().availableGeometry()
        self._canvas.resize(
            *_within(figure.canvas.get_width_height(), screen.width(), screen.height())
        )
        self._canvas.show()

    @property
    def is_open(self) -> bool:
        return bool(self._canvas.isVisible())

    def handle_events(self, patience: float) -> None:
        if patience:
            self._timer.start(round(patience * 1000))
            self._application.processEvents(self._waiting)
            self._timer.stop()
        self._application.processEvents()

    def close(self) -> None:
        self._canvas.close()


def _within(size: tuple[int, int], screen_width: int, screen_height: int) -> tuple[int, int]:
    width, height = size
    return min(width, int(screen_width * 0.95)), min(height, int(screen_height * 0.9))


def _check_qt_can_start() -> None:
    """Qt aborts the process when it cannot reach the display, so another process tries first."""
    trial = "from matplotlib.backends.qt_compat import QtWidgets; QtWidgets.QApplication([])"
    result = subprocess.run(python_command(trial), capture_output=True, timeout=60)
    if result.returncode:
        said = result.stderr.decode(errors="replace").strip().splitlines()
        raise RuntimeError(said[0] if said else "Qt cannot start")


_SHELLS: dict[str, type[_TkShell | _QtShell]] = {"tk": _TkShell, "qt": _QtShell}


def open_shell(figure: Figure, title: str) -> Shell:
    """Opens a window. Where none can open, it raises PlotcastError with the remedy."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        raise PlotcastError(
            "there is no display (DISPLAY is not set); use ssh -X, or view from elsewhere"
        )
    chosen = environment.text("toolkit")
    if chosen is not None and chosen.lower() not in _SHELLS:
        raise PlotcastError(f"PLOTCAST_TOOLKIT must be tk or qt, not {chosen!r}; change it")
    failures = []
    for name in [chosen.lower()] if chosen else _SHELLS:
        try:
            return _SHELLS[name](figure, title)
        except Exception as error:  # noqa: BLE001 (each toolkit has its own errors)
            failures.append(f"{name}: {notices.describe(error)}")
    raise PlotcastError(
        f"no toolkit works ({'; '.join(failures)}); install python3-tk, or PySide6-Essentials"
    )


if __name__ == "__main__":  # for `plotcast doctor`
    try:
        trial = Figure((1, 1))
        open_shell(trial, "plotcast").close()
        print(f"opens with {type(trial.canvas).__name__}")
    except PlotcastError as error:
        print(error)
        sys.exit(1)

"""The terminal's part in the viewer's main loop, which owns the board and makes every row.

Textual must have the main thread, for its signals. So here the main loop runs on another.
"""

import contextlib
import io
import os
import queue
import select
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from plotcast.errors import PlotcastError
from plotcast.support import notices
from plotcast.viewer.fronts.pdf_saver import PdfSaver
from plotcast.viewer.fronts.terminal.cells import Row, Size
from plotcast.viewer.fronts.terminal.console import Console
from plotcast.viewer.fronts.terminal.content import Content
from plotcast.viewer.fronts.terminal.loan import RETURNED, TAKEN, Loan
from plotcast.viewer.main_loop import LoopResult, Terms, drawing_allowance
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.subscriber import FrontSubscriber

_SHORTEST_PERIOD, _SHARE = 0.2, 0.1
_STATUS_SECONDS = 1.0
_WATCH_SECONDS = 0.2
# Ctrl-C must stay a signal, since under `plotcast run` it is meant for the job.
_TEXTUAL_SETTINGS = {"TEXTUAL_ALLOW_SIGNALS": "1", "TEXTUAL_DISABLE_KITTY_KEY": "1"}


class Terminal:
    stays_open = True

    def __init__(
        self, subscriber: FrontSubscriber, pdf_saver: PdfSaver, terms: Terms, loan: Loan
    ) -> None:
        self.is_open = True
        self._subscriber, self._terms, self._loan = subscriber, terms, loan
        subscriber.drop_deleted_runs()
        self._content = Content(
            Panels(subscriber.catalog, is_interactive=True),
            subscriber.waiting_text,
            Console(loan.output),
            pdf_saver,
            terms.job_ended,
        )
        self._events: queue.SimpleQueue[str | Size] = queue.SimpleQueue()
        self._allowance = drawing_allowance(_SHORTEST_PERIOD, _SHARE)
        self._size = Size(0, 0)
        self._is_stale = False
        self._status: object = None
        self._status_at = 0.0
        self._show: Callable[[list[Row]], object] = lambda _: None
        self._is_returned = threading.Event()

    def update(self, changed: bool) -> float:
        is_urgent = not self._events.empty()
        for _ in range(self._events.qsize()):
            if isinstance(event := self._events.get(), Size):
                self._size = event
            else:
                self._content.press(event)
                if not self._events.empty():  # the next key acts on what this one has brought up
                    self._content.render(self._size)
        if self._content.has_quit:
            self.is_open = False
            return 0
        is_reading = self._content.read_output()
        self._is_stale |= changed or self._content.is_outdated
        if not self._is_stale and time.monotonic() > self._status_at:
            self._status_at = time.monotonic() + _STATUS_SECONDS
            self._content.panels.refresh()
            before, self._status = self._status, self._content.panels.status()
            self._is_stale = before != self._status
        if is_urgent or (self._is_stale and not self._allowance.wait):
            with contextlib.nullcontext() if is_urgent else self._allowance.working():
                self._is_stale = False
                self._show(self._content.render(self._size))
        if is_reading:
            return 0
        return self._allowance.wait if self._is_stale else _WATCH_SECONDS

    def close(self) -> None:
        self.is_open = False
        self._is_returned.wait()

    def host(self, main_loop: Callable[[], LoopResult]) -> LoopResult:
        """Runs Textual on this, the main thread, and the main loop on another.

        The loop may go on after the terminal is given back.
        """
        with ThreadPoolExecutor(1, "plotcast-main-loop") as pool:
            running: list[Future[LoopResult]] = []
            try:
                self._run_app(lambda: running.append(pool.submit(main_loop)), running)
            finally:
                self.is_open = False
                self._is_returned.set()
                self._subscriber.wake()
        return running[0].result() if running else main_loop()

    def _run_app(self, start: Callable[[], None], running: "list[Future[LoopResult]]") -> None:
        loan = self._loan
        _give_to_textual(loan.terminal)
        from plotcast.viewer.fronts.terminal.app import NewRows, TerminalApp

        def started() -> None:
            # Only the terminal's owner could be suspended cleanly, so nobody is.
            for number in (signal.SIGTSTP, signal.SIGCONT):
                signal.signal(number, signal.SIG_DFL)
            start()
            app.set_interval(_WATCH_SECONDS, watch)

        def watch() -> None:
            is_over = running[0].done() or self._terms.interrupted.is_set() or not self.is_open
            if is_over or _is_abandoned(loan):
                app.exit()
            elif os.get_terminal_size(loan.terminal) != tuple(app.size):
                signal.raise_signal(signal.SIGWINCH)  # another session's terminal sends none

        app = TerminalApp(started, self._tell)
        self._show = lambda rows: app.post_message(NewRows(rows))
        with contextlib.suppress(OSError):
            os.write(loan.receipts, TAKEN)
        app.run(mouse=False)  # so that text can be selected as usual
        self._show = lambda _: None
        try:
            os.write(loan.receipts, RETURNED)
        except OSError:
            said = f"plotcast: the job's output is in {notices.printable(loan.output)}"
            print(said, file=sys.__stderr__, flush=True)
        if app.return_code and os.isatty(loan.terminal):
            self._terms.interrupted.set()
            raise PlotcastError("the terminal front failed")

    def _tell(self, event: str | Size) -> None:
        self._events.put(event)
        self._subscriber.wake()


class _Device(io.FileIO):
    """The terminal, ignoring errors.

    After a hangup, one would end Textual's writer and leave the app waiting for it.
    """

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _give_to_textual(terminal: int) -> None:
    """Points the process's original streams, which Textual uses, at the terminal."""
    os.environ.update(_TEXTUAL_SETTINGS)
    for name in ("COLUMNS", "LINES"):  # they would outlast a resize
        os.environ.pop(name, None)
    device = io.BufferedWriter(_Device(terminal, "w", closefd=False))
    stream = io.TextIOWrapper(device, "utf-8", errors="replace")
    for name in ("__stdin__", "__stdout__", "__stderr__"):
        setattr(sys, name, stream)


def _is_abandoned(loan: Loan) -> bool:
    """Returns whether the terminal has hung up, or the process that lent it is dead."""
    poller = select.poll()
    for descriptor in (loan.terminal, loan.receipts):
        poller.register(descriptor, 0)
    return bool(poller.poll(0))

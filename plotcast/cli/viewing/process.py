"""Runs a viewer to its end, whether a user, a job or a notebook started it."""

import contextlib
import functools
import gc
import math
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Sequence

import msgspec

from plotcast.analysis.checks.rules import Rules
from plotcast.analysis.completeness import not_whole
from plotcast.analysis.expressions.syntax import Expression
from plotcast.cli.common import handle_signals, progress_bar
from plotcast.cli.options.common import unwritable
from plotcast.cli.options.display import DEFAULT_OUT, Display
from plotcast.cli.tether import Tether
from plotcast.cli.viewing.job_end import note_exit, tell_findings
from plotcast.errors import PlotcastError
from plotcast.importers.following import LogWatch
from plotcast.importers.importer import with_imports
from plotcast.sources.naming import Disk
from plotcast.sources.shortfalls import shortfalls
from plotcast.support import environment, notices
from plotcast.transport.local.discovery import Claim, ViewerEntry
from plotcast.transport.network import Network
from plotcast.transport.sockets import allow_many_descriptors
from plotcast.viewer.fronts.terminal.loan import Loan
from plotcast.viewer.fronts.webhook import Webhook
from plotcast.viewer.main_loop import Front, Host, LoopResult, Terms, run_main_loop
from plotcast.viewer.subscriber import FrontSubscriber

_UNATTENDED_SECONDS = 600.0

# These exit statuses go to `plotcast run`, which must be able to tell them from a crash.
TIMED_OUT_WHILE_TETHERED = 3
FAILED_WHILE_TETHERED = 4


class ViewerProcess:
    """This process as a viewer. Make it before any slow work: until then, SIGUSR2 is fatal."""

    def __init__(self, display: Display, rules: Rules) -> None:
        self.on_sigterm: Callable[[], None] | None = None
        """If this is set, SIGTERM calls it, and does not end the viewer."""
        self._display, self._rules = display, rules
        self._interrupted, self._save_now = threading.Event(), threading.Event()
        self._signals: list[int] = []
        self._started = time.time()
        handle_signals((signal.SIGUSR2,), lambda _: self._save_now.set())
        allow_many_descriptors()

    def run(
        self,
        entry: ViewerEntry,
        claim: Claim | None,
        network: Network,
        disk: Disk,
        *,
        allow_code: bool = False,
        tether: Tether | None = None,
        alarm: int | None = None,
        cell: int | None = None,
        where: Expression | None = None,
        awaits_live: bool = False,
        loan: Loan | None = None,
    ) -> int:
        """Runs the main loop, and returns the exit status.

        `alarm` is a descriptor that leads to `plotcast run`, and `cell` is one that leads to a
        notebook.
        """
        display, rules = self._display, self._rules
        job_ended = tether.job_ended if tether else None
        handle_signals((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), self._interrupt)
        with contextlib.ExitStack() as stack:
            if rules:
                evidence = stack.enter_context(tempfile.TemporaryDirectory(prefix="plotcast-"))
                disk = msgspec.structs.replace(disk, evidence=evidence)
            # Receiving starts before the slow import of matplotlib, so that no job waits for it.
            subscriber = FrontSubscriber(entry, claim, network, allow_code or None, disk, where)
            terms = Terms(
                interrupted=self._interrupted,
                timeout=display.timeout,
                job_ended=job_ended,
                after_job=functools.partial(_after_job, subscriber, tether) if tether else None,
                is_seen=entry.is_seen,
                companion=entry.companion,
                awaits_live=awaits_live,
            )
            fronts: list[Front] = []
            if entry.is_seen:
                fronts += _open_fronts(subscriber, display, terms, self._save_now, cell, loan)
            checks = None
            if rules:
                from plotcast.cli.viewing.check_runner import CheckRunner

                checks = CheckRunner(rules, subscriber, display, entry.selection.launch, alarm)
                fronts.append(checks.live_checks)
            if entry.notifies:
                from plotcast.viewer.fronts.notifier import Notifier

                webhook = Webhook(environment.text("notify") or "")
                fronts.append(Notifier(subscriber.catalog, webhook, self._started))
            gc.freeze()  # each full collection would otherwise go through all of matplotlib
            conclude = checks.conclude if checks else None
            loop = functools.partial(run_main_loop, subscriber, fronts, terms, conclude)
            host = next((front for front in fronts if isinstance(front, Host)), None)
            outcome = host.host(loop) if host else loop()
        if outcome is LoopResult.TIMED_OUT:
            return TIMED_OUT_WHILE_TETHERED if job_ended else 1
        # Once the job has ended, the files and verdicts are final, whatever ended this process.
        if job_ended and outcome is LoopResult.DONE:
            return FAILED_WHILE_TETHERED if checks and not checks.has_passed else 0
        if self._signals:
            return 128 + self._signals[0]
        if checks:
            return 0 if checks.has_passed else 1
        if disk.named and not awaits_live and (problems := _unread(subscriber)):
            notices.tell(not_whole("what was shown", problems))
            return 1
        return 0

    def leave(self) -> None:
        """Ends the viewer as SIGTERM would. Any thread may call this."""
        self._signals.append(signal.SIGTERM)
        self._interrupted.set()

    def _interrupt(self, number: int) -> None:
        if number == signal.SIGTERM and self.on_sigterm:
            self.on_sigterm()
            return
        self._signals.append(number)
        self._interrupted.set()
        signal.signal(number, signal.SIG_DFL)  # A second signal does not wait for the files.


def _unread(subscriber: FrontSubscriber) -> list[str]:
    """Says what the viewer could not read of the recordings and logs that it was asked for."""
    runs, problems = subscriber.catalog.runs, list(subscriber.disk.gaps)
    for publisher, problem in shortfalls(runs):
        if problem and runs.presences[publisher].is_from_file:
            problems.append(problem)
    if rejected := subscriber.stats().rejected:
        problems.append(f"{notices.counted(rejected, 'part')} could not be read, as warned above")
    return problems


def _after_job(subscriber: FrontSubscriber, tether: Tether) -> None:
    note_exit(subscriber, tether)
    tell_findings(subscriber)


def open_logs(paths: Sequence[str], refresh: bool, watch: LogWatch) -> list[str]:
    """Returns the paths of the recordings to read, after converting any logs of other tools."""
    if not (paths or refresh):
        return []
    with progress_bar("converting") as progress:
        return with_imports(paths, refresh=refresh, progress=progress, gaps=watch.gaps, watch=watch)


def _open_fronts(
    subscriber: FrontSubscriber,
    display: Display,
    terms: Terms,
    save_now: threading.Event,
    cell: int | None,
    loan: Loan | None,
) -> list[Front]:
    """Opens the fronts that the options ask for. If no window can open, it serves the page."""
    from plotcast.viewer.fronts.cell import NotebookFront
    from plotcast.viewer.fronts.headless import Headless
    from plotcast.viewer.fronts.pdf_saver import PdfSaver

    out, front = display.out or DEFAULT_OUT, display.front
    writes_files = bool(display.out) or front == "headless"
    # Someone who asked to see a recording wants more than the seconds that it takes to read.
    stays = os.isatty(2) or (bool(front) and any(map(os.path.exists, subscriber.disk.paths)))
    pdf_saver = PdfSaver(subscriber.catalog, out, save_now)
    fronts: list[Front] = [pdf_saver]
    if front in ("window", None):
        from plotcast.viewer.fronts.window import Window

        try:
            fronts.append(Window(subscriber, pdf_saver, stays_open=stays))
        except PlotcastError as error:
            # Nobody may be there to open the page, so files are written too, where they can be.
            front, writes_files = "web", unwritable(out) is None
            also = f", and writing pictures to {out}" if writes_files else ""
            notices.tell(f"no window: {error}. Serving a page instead{also}")
    if loan:
        from plotcast.viewer.fronts.terminal.front import Terminal

        fronts.append(Terminal(subscriber, pdf_saver, terms, loan))
    url = None
    if front == "web":
        from plotcast.viewer.fronts.web.front import Web

        is_unattended = terms.companion and terms.job_ended is None  # Ctrl-C cannot reach it
        patience = 0 if not stays else _UNATTENDED_SECONDS if is_unattended else math.inf
        fronts.append(web := Web(subscriber, display.access, patience))
        url = web.url
    if cell is not None:
        fronts.append(NotebookFront(subscriber, cell, url))
    elif writes_files:
        fronts.append(
            Headless(
                subscriber.catalog,
                out,
                subscriber.waiting_text,
                lambda: subscriber.stats().rejected,
            )
        )
    return fronts

"""Opens the fronts that a viewer's options ask for."""

import math
import os
import threading

from plotcast.cli.options.common import unwritable
from plotcast.cli.options.display import DEFAULT_OUT, Display
from plotcast.errors import PlotcastError
from plotcast.support import notices
from plotcast.viewer.fronts.terminal.loan import Loan
from plotcast.viewer.main_loop import Front, Terms
from plotcast.viewer.subscriber import FrontSubscriber

_UNATTENDED_SECONDS = 600.0


def open_fronts(
    subscriber: FrontSubscriber,
    display: Display,
    terms: Terms,
    save_now: threading.Event,
    cell: int | None,
    loan: Loan | None,
) -> list[Front]:
    from plotcast.viewer.fronts.cell import Cell
    from plotcast.viewer.fronts.headless import Headless
    from plotcast.viewer.fronts.pdf_saver import PdfSaver

    out, front = display.out or DEFAULT_OUT, display.front
    writes_files = bool(display.out) or front == "headless"
    # Someone who asked to see a recording wants more than the seconds that it takes to read.
    named = () if terms.awaits_live else subscriber.disk.paths
    stays = os.isatty(2) or (bool(front) and any(map(os.path.exists, named)))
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
        fronts.append(Cell(subscriber, cell, url))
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

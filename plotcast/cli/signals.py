"""Signal handlers for the commands."""

import signal
from collections.abc import Callable, Iterable


def handle_signals(numbers: Iterable[int], handler: Callable[[int], None]) -> None:
    """SIGHUP stays ignored under nohup."""
    for number in numbers:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: handler(received))

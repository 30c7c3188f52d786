"""Holds back all that is printed while a viewer has the terminal, and prints it afterwards.

The standard streams that led to the terminal lead to a pseudo-terminal meanwhile, so a job that
inherits them buffers and draws progress bars as usual. A thread empties that into a file, whatever
the viewer does. The viewer writes a receipt into a pipe when it takes the terminal and when it
returns it, and the pipe closes if it dies. Once the terminal is back, the thread prints the file,
and from then on passes output and input straight on.
"""

import contextlib
import fcntl
import os
import select
import signal
import sys
import tempfile
import termios
import threading
import tty
from collections.abc import Iterator

import click

from plotcast.support import notices
from plotcast.viewer.fronts.terminal.loan import RETURNED, TAKEN, Loan

_MOST_REPRINTED = 1 << 20
# Of an output that is longer than that, only this much is printed.
_TAIL = 1 << 16
_PIECE = 1 << 16
# The last reading is bounded, since a process that could not be ended may print for ever.
_MOST_LAST_PIECES = 64
# Leaves the alternate screen, shows the cursor, wraps lines, and ends reports of focus and paste.
_RESET = b"\x1b[0m\x1b[?1049l\x1b[?25h\x1b[?7h\x1b[?1004l\x1b[?2004l\x1b[?2048l"
_REMEDY = "use `ssh -t`, or choose --web or --headless"


def _find_terminal() -> int:
    """Returns a standard descriptor on which a dashboard can be shown. Raises UsageError."""
    shown = [descriptor for descriptor in (2, 1) if os.isatty(descriptor)]
    if not shown:
        raise click.UsageError(f"--terminal needs a terminal, but the output is not one; {_REMEDY}")
    if os.environ.get("TERM") == "dumb":
        raise click.UsageError(f"--terminal cannot draw where TERM is dumb; set TERM, {_REMEDY}")
    for descriptor in filter(os.isatty, (*shown, 0)):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR:
            if not _is_in_front(descriptor):
                raise click.UsageError("--terminal cannot run in the background; leave out the &")
            return descriptor
    raise click.UsageError(f"--terminal cannot read keys from the terminal; {_REMEDY}")


@contextlib.contextmanager
def terminal_for(front: str | None, *, to_child: bool) -> Iterator[Loan | None]:
    """Lends the terminal to a viewer if that is the chosen front, and otherwise yields None.

    If the viewer is a child process, the caller closes the loan's `receipts` once that has started.
    """
    if front != "terminal":
        yield None
        return
    with contextlib.ExitStack() as stack:

        def owned(descriptor: int) -> int:
            stack.callback(os.close, descriptor)
            return descriptor

        terminal = owned(os.dup(_find_terminal()))
        outer, inner = map(owned, os.openpty())
        receipts, borrowers = os.pipe()
        ended, ending = map(owned, os.pipe())
        holder = _Holder(terminal, outer, owned(receipts), ended, to_child and os.isatty(0))
        if not to_child:
            owned(borrowers)
        modes = termios.tcgetattr(inner)
        modes[tty.OFLAG] &= ~termios.OPOST  # The real terminal converts line ends, and echoes.
        modes[tty.LFLAG] &= ~termios.ECHO
        termios.tcsetattr(inner, termios.TCSANOW, modes)
        holder.copy_size()
        signal.signal(signal.SIGWINCH, lambda *_: holder.copy_size())
        stack.callback(signal.signal, signal.SIGWINCH, signal.SIG_DFL)
        thread = threading.Thread(target=holder.run, name="plotcast-output", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(os.write, ending, b".")
        _flush()
        for stream in filter(os.isatty, (0, 1, 2)):
            stack.callback(os.dup2, owned(os.dup(stream)), stream)
            os.dup2(inner, stream)
        stack.callback(_flush)
        yield Loan(terminal, borrowers, holder.path)


class _Holder:
    """The thread that keeps the output while the terminal is lent, and passes it on afterwards."""

    def __init__(
        self, terminal: int, outer: int, receipts: int, ended: int, passes_input: bool
    ) -> None:
        """With `passes_input`, the job gets what is typed once the terminal is back."""
        try:
            self._file, self.path = tempfile.mkstemp(".log", "plotcast-output-")
        except OSError as error:
            problem = f"--terminal needs a temporary file ({error}); set TMPDIR to a disk with room"
            raise click.ClickException(problem) from None
        self._terminal, self._outer, self._receipts, self._ended = terminal, outer, receipts, ended
        self._passes_input = passes_input
        self._is_lent, self._is_taken = True, False
        self._unwritten = bytearray()
        self._lost = 0
        os.set_blocking(outer, False)
        self._modes = termios.tcgetattr(terminal)
        modes = termios.tcgetattr(terminal)
        # Ctrl-Z would stop the job, and leave the viewer drawing over the shell.
        modes[tty.CC][termios.VSUSP] = os.fpathconf(terminal, "PC_VDISABLE")
        termios.tcsetattr(terminal, termios.TCSANOW, modes)

    def copy_size(self) -> None:
        with contextlib.suppress(OSError):
            size = fcntl.ioctl(self._terminal, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self._outer, termios.TIOCSWINSZ, size)

    def run(self) -> None:
        # Signals must reach the main thread, where the supervisor asks who sent them.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            keys = [self._terminal] if self._passes_input and _is_in_front(self._terminal) else []
            sources = [self._outer, self._ended, *([self._receipts] if self._is_lent else keys)]
            ready = select.select(sources, [], [], 1)[0]
            if self._outer in ready:
                self._pass_output()
            if self._receipts in ready:
                self._read_receipt()
            elif self._ended in ready:
                break
            elif self._terminal in ready:
                self._pass_input()
        for _ in range(_MOST_LAST_PIECES):
            if not self._pass_output():
                break
        if self._is_lent:
            self._take_back()

    def _pass_output(self) -> bool:
        try:
            data = os.read(self._outer, _PIECE)
        except OSError:
            return False
        if not self._is_lent:
            self._print(data)
            return True
        with contextlib.suppress(OSError):  # the disk is full
            data = data if self._unwritten else data[os.write(self._file, data) :]
        self._unwritten += data
        excess = max(0, len(self._unwritten) - _MOST_REPRINTED)
        self._lost += excess
        del self._unwritten[:excess]
        return True

    def _pass_input(self) -> None:
        with contextlib.suppress(OSError):
            if _is_in_front(self._terminal):
                os.write(self._outer, os.read(self._terminal, _PIECE) or b"\x04")
        self._passes_input = os.isatty(self._terminal)  # After a hangup, it is none.

    def _read_receipt(self) -> None:
        receipt = os.read(self._receipts, 1)
        if receipt:
            self._is_taken = receipt == TAKEN
        if receipt in (RETURNED, b""):
            self._take_back()

    def _take_back(self) -> None:
        self._is_lent = False
        if self._is_taken:  # The viewer was killed, and left the terminal in its own modes.
            self._print(_RESET)
        with contextlib.suppress(termios.error):
            termios.tcsetattr(self._terminal, termios.TCSANOW, self._modes)
        with open(self._file, "rb") as file:
            is_long = (size := file.seek(0, os.SEEK_END)) > _MOST_REPRINTED
            file.seek(size - _TAIL if is_long else 0)
            if is_long:
                file.readline(_TAIL // 2)
            is_printed = self._print(file.read())
        if self._lost:
            self._tell(f"{self._lost:,} bytes of output are lost here, since the disk was full")
        self._print(bytes(self._unwritten))
        if is_long:
            self._tell(f"that is the end of a long output; all of it is in {self.path}")
        elif is_printed:
            with contextlib.suppress(OSError):
                os.unlink(self.path)

    def _tell(self, text: str) -> None:
        self._print(f"\nplotcast: {notices.printable(text)}\n".encode())

    def _print(self, data: bytes) -> bool:
        try:
            while data:
                data = data[os.write(self._terminal, data) :]
        except OSError:
            return False
        return True


def _is_in_front(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    except OSError:  # It is another session's terminal, so we cannot be in its background.
        return True


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()

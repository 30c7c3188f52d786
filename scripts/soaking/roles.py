"""The soak's workers and viewers. Each takes its orders as lines on its standard input."""

import contextlib
import itertools
import json
import os
import select
import signal
import sys
import time
from pathlib import Path

import plotcast
from plotcast.recordings.write import file
from plotcast.recordings.write.writer import Writer
from soaking import truth

_LONGEST_LIFE_SECONDS = 24 * 3600
_AUDIT_SECONDS = 90
ALARM = "ALARM"
"""Starts a line on the standard error that fails the soak."""


def _has_order(timeout: float) -> bool:
    return bool(select.select([sys.stdin], [], [], max(0, timeout))[0])


def work(directory: str, rank_text: str) -> None:
    """Logs until the first line, then says so, and closes at the end of its input."""
    rank, thaws = int(rank_text), []
    ledger = truth.Ledger(Path(directory), rank)
    signal.signal(signal.SIGCONT, lambda *_: thaws.append(None))
    with plotcast.Publisher("soak", worker=rank, strict=True) as pub:
        is_stopping, order = False, truth.sealing_order(Path(directory), rank)
        while ledger.steps < len(ledger.times):
            step = ledger.begin_step(began := time.monotonic())
            for method, name, value in truth.calls_of(rank, step):
                thawed, started = len(thaws), time.monotonic()
                getattr(pub, method)(name, value, step)
                seconds = time.monotonic() - started
                if len(thaws) == thawed:  # else this process itself was frozen
                    ledger.note_call(seconds, step)
            if order.is_symlink():
                chunks = int(os.readlink(order))
                order.unlink()
                _stop_while_sealing(chunks)
            if is_stopping and step % truth.OBJECTS_EVERY == 0:
                break
            is_stopping |= _has_order(began + 1 / truth.STEPS_PER_SECOND - time.monotonic())
        print(flush=True)
        sys.stdin.read()
        if dropped := sum(kind.dropped for kind in pub.stats().values()):
            print(ALARM, dropped, "values were dropped", file=sys.stderr)


def _stop_while_sealing(chunks: int) -> None:
    """It seals and rewrites its file at once, and stops in the middle of either."""
    real, count = Writer.copy_sealed, itertools.count(1)

    def copy_sealed(writer, presence, meta, body) -> int:
        offset = real(writer, presence, meta, body)
        is_sealing = meta.parts[0].tally.kind == "scalar" or writer.path.endswith(".new")
        if is_sealing and next(count) >= chunks:
            os.kill(os.getpid(), signal.SIGSTOP)
        return offset

    Writer.copy_sealed = copy_sealed
    file._LOOSE_BYTES, file._LOOSE_PER_SERIES, file._LEAST_WASTE, file._LIVE_WASTE = (1, 1), 0, 0, 0


def view(out: str, *sources: str) -> None:
    """Checks each frame as it comes. Answers a line of expectations with its differences."""
    *addresses, graveyard = sources
    with plotcast.Subscriber("soak", *addresses, Path(graveyard)) as sub:
        front = _headless(sub, out) if out else None
        checked: dict[str, int] = {}
        for _ in range(_LONGEST_LIFE_SECONDS * 20):
            changed = sub.poll()
            _check_frames(sub.board, checked)
            if front:
                front.update(changed)
            if _has_order(0.05):
                if not (line := sys.stdin.readline()):
                    break
                expected = {rank: truth.Expected(*fields) for rank, fields in json.loads(line)}
                print(json.dumps(_audit(sub, expected)), flush=True)
        if front:
            front.close()


def _headless(sub: plotcast.Subscriber, out: str):
    from plotcast.viewer.fronts.headless import Headless

    return Headless(sub._catalog, Path(out), "Waiting", lambda: sub.stats().rejected)


def _check_frames(board: plotcast.Board, checked: dict[str, int]) -> None:
    for worker in board.workers():
        with contextlib.suppress(KeyError):
            for frame in board.history("frame", worker=worker):
                if frame.step > checked.get(worker, -1):
                    checked[worker] = frame.step
                    if truth.is_torn(int(worker), frame):
                        print(ALARM, "torn frame", worker, frame.step, file=sys.stderr, flush=True)


def _audit(sub: plotcast.Subscriber, expected: dict[int, truth.Expected]) -> dict[str, object]:
    deadline = time.monotonic() + _AUDIT_SECONDS
    while True:
        sub.poll(1)
        board, found = sub.board, []
        for rank, own in expected.items():
            found += truth.differences(board, rank, own)
            frames = (
                board.history("frame", worker=rank) if "frame" in board.names(worker=rank) else []
            )
            if not frames or frames[-1].step != own.steps - 1 or truth.is_torn(rank, frames[-1]):
                found.append(f"worker {rank}: the last frame did not come")
        if not found or time.monotonic() > deadline:
            break
    if rejected := sub.stats().rejected:
        found.append(f"{rejected} messages were rejected")
    held = [] if found else [board.series(n, worker=w) for n in truth.SERIES for w in expected]
    return {"differences": found, "points": sum(map(len, held))}


if __name__ == "__main__":
    {"work": work, "view": view}[sys.argv[1]](*sys.argv[2:])

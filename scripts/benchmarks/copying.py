"""What the Copier gains: the same frames with it, and with it switched off."""

import math
import multiprocessing
from collections.abc import Iterator
from multiprocessing.connection import Connection
from time import monotonic, sleep

import numpy as np

import plotcast
from benchmarks.frames import WARM_UP
from benchmarks.harness import Result, confirm
from plotcast.transport.local import copier

ROUNDS = 50
# It uses one core for what is smaller than its `_LARGE`.
_ON, _OFF = copier._LARGE, math.inf
_PATIENCE = 30


def _subscribe(connection: Connection) -> None:
    with plotcast.Subscriber("bench") as sub:
        for setting, step in iter(connection.recv, None):
            copier._LARGE = setting
            connection.send(None)
            while not (sub.board.names() and sub.board.latest("weights").step == step):
                if not sub.poll(_PATIENCE):
                    raise TimeoutError("no frame came")
            connection.send(monotonic())


def two_cores() -> Iterator[Result]:
    spawn = multiprocessing.get_context("spawn")
    connection, theirs = spawn.Pipe()
    reader = spawn.Process(target=_subscribe, args=(theirs,), daemon=True)
    reader.start()
    theirs.close()
    matrix = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)
    calls: dict[float, list[float]] = {_ON: [], _OFF: []}
    delays: dict[float, list[float]] = {_ON: [], _OFF: []}
    with plotcast.Publisher("bench") as pub:
        for step, setting in enumerate([_OFF, _ON] * (WARM_UP + ROUNDS)):
            copier._LARGE = setting
            connection.send((setting, step))
            connection.recv()
            sleep(0.03)
            started = monotonic()
            pub.matrix("weights", matrix, step)
            calls[setting].append(monotonic() - started)
            delays[setting].append(connection.recv() - started)
        confirm(pub)
    connection.send(None)
    reader.join(_PATIENCE)
    for work, times in (("16 MB call", calls), ("16 MB to another process", delays)):
        ours, baseline = times[_ON][WARM_UP:], times[_OFF][WARM_UP:]
        yield Result(f"{work}, copied on two cores against one", ours, baseline)

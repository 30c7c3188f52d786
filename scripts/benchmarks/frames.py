"""What a frame costs the worker, and how soon another process has it."""

import multiprocessing
import os
import pickle
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from statistics import mean, median
from time import monotonic, perf_counter, sleep

import numpy as np
import snappy
import zmq

import plotcast
from benchmarks.harness import Result, confirm, viewed_publisher

WARM_UP = 16  # the first use of a page of memory costs several copies
ROUNDS = 40
_SHORT_JOBS, _FIRST_FRAMES, _PERIOD = 7, 30, 0.05
_BALLAST_BYTES = 256 * 2**20  # Going through this much empties the processor's caches.
_PATIENCE = 30


def _matrix() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((2048, 2048), np.float32)


def call() -> Iterator[Result]:
    matrix = _matrix()
    target = np.empty_like(matrix)
    ours, copies = [], []
    with viewed_publisher() as pub:
        for step in range(WARM_UP + ROUNDS):
            sleep(0.03)
            started = perf_counter()
            np.copyto(target, matrix)
            copies.append(perf_counter() - started)
            sleep(0.03)
            started = perf_counter()
            pub.matrix("weights", matrix, step)
            ours.append(perf_counter() - started)
            confirm(pub)
    yield Result("16 MB `matrix` call", ours[WARM_UP:], copies[WARM_UP:], at_most=1.5)


def first_frames() -> Iterator[Result]:
    """Nothing is flushed or left out as a warm-up, and a round's figure is its mean."""
    matrix = _matrix()
    target = matrix.copy()
    ours, copies = [], []
    for _ in range(_SHORT_JOBS):
        with viewed_publisher() as pub:
            start, calls, own_copies = monotonic(), [], []
            for step in range(_FIRST_FRAMES):
                sleep(max(0, start + step * _PERIOD - monotonic()))
                calls.append(_seconds(pub.matrix, "weights", matrix, step))
                sleep(max(0, start + (step + 0.7) * _PERIOD - monotonic()))
                own_copies.append(_seconds(np.copyto, target, matrix))
        ours.append(calls)
        copies.append(median(own_copies))
    work = "16 MB 20 times a second, against copying it"
    yield Result(f"{work}: the first 30 calls", list(map(mean, ours)), copies, at_most=1.3)
    yield Result(f"{work}: the very first", [calls[0] for calls in ours], copies)
    yield Result(f"{work}: the other 29", [mean(calls[1:]) for calls in ours], copies)


def image_call() -> Iterator[Result]:
    """The copy is the least that any call can take, since it must make a snapshot."""
    image = np.random.default_rng(0).integers(256, size=(512, 512, 3), dtype=np.uint8)
    target, ballast = image.copy(), np.ones(_BALLAST_BYTES, np.uint8)
    ours, copies = [], []
    with viewed_publisher() as pub:
        sides = ((ours, pub.image, "x"), (copies, np.copyto, target))
        for seconds, work, first_argument in sides * (WARM_UP + ROUNDS):
            sleep(0.03)
            ballast += 1
            seconds.append(_seconds(work, first_argument, image))
            confirm(pub)
    work = "512×512×3 `image` call with cold caches, against copying it"
    yield Result(work, ours[WARM_UP:], copies[WARM_UP:], at_most=1.5)


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    started = perf_counter()
    work(*arguments)
    return perf_counter() - started


def _subscribe(answers: Connection) -> None:
    with plotcast.Subscriber("bench") as sub:
        answers.send(None)
        step = 0
        while step < WARM_UP + ROUNDS and sub.poll(_PATIENCE):
            try:
                frame = sub.board.latest("weights")
            except KeyError:
                continue
            if frame.step == step:
                answers.send((monotonic(), frame.data[-1, -1]))
                step += 1


def _unpickle(answers: Connection, address: str) -> None:
    with zmq.Context() as context, context.socket(zmq.PULL) as socket:
        socket.connect(address)
        answers.send(None)
        for _ in range(WARM_UP + ROUNDS):
            if socket.poll(_PATIENCE * 1000):
                matrix = pickle.loads(snappy.uncompress(socket.recv()))
                answers.send((monotonic(), matrix[-1, -1]))


def delivery() -> Iterator[Result]:
    address = f"ipc://{os.environ['PLOTCAST_DIR']}/baseline"
    spawn = multiprocessing.get_context("spawn")
    answers, remote = spawn.Pipe(duplex=False)
    readers = [
        spawn.Process(target=_subscribe, args=(remote,), daemon=True),
        spawn.Process(target=_unpickle, args=(remote, address), daemon=True),
    ]

    def answer() -> tuple[float, float]:
        if not answers.poll(_PATIENCE):
            raise TimeoutError("a reader did not answer")
        return answers.recv()

    for reader in readers:
        reader.start()
        answer()
    matrix = _matrix()
    ours: list[float] = []
    pickled: list[float] = []
    with plotcast.Publisher("bench") as pub, zmq.Context() as zc, zc.socket(zmq.PUSH) as socket:
        socket.bind(address)
        for step in range(WARM_UP + ROUNDS):
            for delays in (ours, pickled):
                matrix[-1, -1] += 1
                sleep(0.03)
                started = monotonic()
                if delays is ours:
                    pub.matrix("weights", matrix, step)
                else:
                    socket.send(snappy.compress(pickle.dumps(matrix, pickle.HIGHEST_PROTOCOL)))
                arrived, corner = answer()
                if corner != matrix[-1, -1]:
                    raise RuntimeError("a reader got the wrong matrix")
                delays.append(arrived - started)
                confirm(pub)  # or the recorder would hinder the baseline
    for reader in readers:
        reader.join(_PATIENCE)
    work = "16 MB from call to `board.latest` in another process"
    yield Result(work, ours[WARM_UP:], pickled[WARM_UP:], times_faster=12)

"""What a 16 MB matrix costs the worker, and how soon another process has it."""

import multiprocessing
import os
import pickle
from collections.abc import Iterator
from multiprocessing.connection import Connection
from time import monotonic, perf_counter, sleep

import numpy as np
import snappy
import zmq

import plotcast
from benchmarks.harness import Result, confirm, viewed_publisher

WARM_UP = 16  # the first use of a page of memory costs several copies
ROUNDS = 40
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
    yield _image_call()


def _image_call() -> Result:
    """The copy is the least that any call can take, since it must make a snapshot."""
    image = np.random.default_rng(0).integers(256, size=(512, 512, 3), dtype=np.uint8)
    target, seconds = np.empty_like(image), {"call": [], "copy": []}
    with viewed_publisher() as pub:
        works = {"call": lambda: pub.image("x", image), "copy": lambda: np.copyto(target, image)}
        for name in [*works] * (WARM_UP + ROUNDS):
            sleep(0.03)
            image *= 1
            started = perf_counter()
            works[name]()
            seconds[name].append(perf_counter() - started)
            confirm(pub)
    ours, copies = (rounds[WARM_UP:] for rounds in seconds.values())
    return Result("512×512×3 `image` call, against copying it", ours, copies)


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

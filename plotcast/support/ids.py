"""Random ids, and digests that every process works out alike."""

import functools
import os
import random


def new_id() -> str:
    return os.urandom(8).hex()


def digest(*parts: object) -> str:
    """Returns a hash of the parts as 16 hex digits, which is the same in every Python.

    hashlib would load OpenSSL, which adds 3% to a job's start. Seeding `random` with a string uses
    SHA-512 too, and Python promises that `random()` keeps its sequence for a seed.
    """
    seeded = random.Random(ascii(parts))
    return "".join(f"{int(seeded.random() * 2**32):08x}" for _ in range(2))


def process_id() -> str:
    """Returns this process's random id. Unlike a pid, it is never used again."""
    return _id_of(os.getpid())


@functools.cache
def _id_of(pid: int) -> str:
    return new_id()

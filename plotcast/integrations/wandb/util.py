"""The part of `wandb.util` that scripts call."""

import os


def generate_id(length: int = 8) -> str:
    """Returns a new id. It draws nothing from `random`, which the script may have seeded."""
    return os.urandom(length).hex()[:length]

"""Lets a SummaryWriter log into the run of `wandb.init(sync_tensorboard=True)`."""

import weakref
from collections.abc import Mapping
from typing import Any

from plotcast.publisher.publisher import Publisher


class _Syncing:
    def __init__(self, publisher: Publisher, config: Mapping[str, Any]) -> None:
        self.publisher, self.config = weakref.ref(publisher), dict(config)
        self.directory: str | None = None


_current: list[_Syncing] = []


def sync_writers(publisher: Publisher, config: Mapping[str, Any]) -> None:
    _current[:] = [_Syncing(publisher, config)]


def synced_run(directory: str) -> tuple[Publisher | None, Mapping[str, Any] | None]:
    """Returns the Publisher for a writer of that directory, or else a config for its own run.

    Only the first directory joins the run, since writers for `train` and `val` use the same tags.
    """
    for syncing in _current:
        publisher = syncing.publisher()
        if publisher is not None and publisher._core.is_open:
            syncing.directory = syncing.directory or directory
            return (publisher, None) if syncing.directory == directory else (None, syncing.config)
    return None, None

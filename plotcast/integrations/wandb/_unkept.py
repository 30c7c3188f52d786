"""W&B's calls that store files on its servers, or fetch from them."""

import os
from collections.abc import Callable
from typing import IO, Any, NoReturn

from plotcast.integrations.wandb.errors import CommError
from plotcast.support import notices

once = notices.Once()


def unkept(what: str, subject: str) -> Callable[..., Any]:
    """Returns a stand-in for a call that stores something. It warns once, and does nothing."""

    def warn(*given: Any, **_: Any) -> Any:
        once.warn(subject, f"wandb.{what}() does nothing, since {subject} are not kept")
        if subject == "artifacts":
            return next((e for e in given if isinstance(e, Artifact)), None) or Artifact("", "")
        return []

    return warn


def remote(what: str, remedy: str) -> Callable[..., NoReturn]:
    """Returns a stand-in for a call that fetches something. It raises, as there is no result."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise CommError(f"wandb.{what}() needs W&B's servers, which plotcast has not; {remedy}")

    return refuse


FROM_DISK = "read the file from your own disk"


class Artifact:
    """A stand-in for W&B's Artifact, which accepts files and keeps none."""

    def __init__(
        self, name: str, type: str, description: Any = None, metadata: Any = None, **_: Any
    ) -> None:
        self.name, self.type, self.description = name, type, description
        self.metadata, self.aliases = metadata or {}, list[str]()

    add = add_file = add_dir = add_reference = __setitem__ = unkept("Artifact.add", "artifacts")
    save = link = unkept("Artifact.save", "artifacts")
    download = get = get_entry = remote("Artifact.download", FROM_DISK)

    def new_file(self, name: str, mode: str = "x", encoding: str | None = None) -> IO[Any]:
        self.add(name)
        return open(os.devnull, mode.replace("x", "w"), encoding=encoding)

    def wait(self, timeout: Any = None) -> "Artifact":
        return self

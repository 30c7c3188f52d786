"""Makes safe file names, and replaces files atomically."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from plotcast.support.locks import remove

_BUFFER_BYTES = 1 << 18  # exports come in small pieces


def file_stem(name: str) -> str:
    """Returns a file name for a plot's name, without a suffix.

    It is never a path, and different names get different ones, even where the file system ignores
    case.
    """
    if len(name) <= 100 and re.fullmatch(r"[a-z0-9_][a-z0-9_-]*(/[a-z0-9_-]+)*", name):
        return name.replace("/", ".")
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:60] or "plot"
    return f"{readable}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yields a file that replaces `path` when the block ends.

    A reader never sees half of it, and a failure leaves the old file.
    """
    draft = path.with_name(f".plotcast-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "wb", _BUFFER_BYTES) as file:
            yield file
        draft.replace(path)
    except BaseException:
        remove(str(draft))
        raise


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)

"""Naming and writing files."""

import hashlib
import os
import re
from pathlib import Path

from plotcast.transport.locks import remove


def file_stem(name: str) -> str:
    """Distinct for distinct names, also where file systems ignore case, and never a path."""
    if len(name) <= 100 and re.fullmatch(r"[a-z0-9_][a-z0-9_-]*(/[a-z0-9_-]+)*", name):
        return name.replace("/", ".")
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:60] or "plot"
    return f"{readable}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def replace_file(path: Path, content: bytes) -> None:
    """Atomically, so that a reader never sees half of it."""
    draft = path.with_name(f".plotcast-{os.getpid()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError:
        remove(str(draft))
        raise

"""Keeps packs of code beside the recordings, by their content, so that a sweep stores them once.

A recording then holds a reference, which is `@` and the pack's SHA-256. A small pack stays in the
recording, and so does one that cannot be stored beside it.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from plotcast.limits import KIB
from plotcast.recordings.places import LAUNCHES
from plotcast.store.attributes import LARGEST_ATTRIBUTE, Attribute, Attributes
from plotcast.store.code import PACKS
from plotcast.support.files import replace_file
from plotcast.support.locks import remove

FOLDER = "plotcast-code"
_SMALL_BYTES = 4 * KIB  # A file of its own would take that much of the disk too.
_DIGEST = re.compile("[0-9a-f]{64}")


def folder_for(directory: str) -> str:
    """Returns where a directory's packs are. The launches of `plotcast run` share one folder."""
    above = os.path.dirname(os.path.abspath(directory))
    return os.path.join(above if os.path.basename(above) == LAUNCHES else directory, FOLDER)


def with_references(attributes: Attributes, directory: str) -> Attributes:
    """Stores the large packs among the attributes, and returns those with references instead."""
    references = {}
    for key in attributes.keys() & PACKS:
        revision, pack = attributes[key].revision, attributes[key].value
        if len(pack) > _SMALL_BYTES:
            digest = hashlib.sha256(pack).hexdigest()
            path = Path(folder_for(directory), digest)
            with contextlib.suppress(OSError):
                if not (path.exists() and path.stat().st_size == len(pack)):
                    path.parent.mkdir(exist_ok=True)
                    replace_file(path, pack)
                references[key] = Attribute(revision, f"@{digest}".encode())
    return attributes | references if references else attributes


def resolved(value: bytes, directory: str | None) -> bytes | None:
    """Returns the pack that an attribute holds or refers to, or None if that is gone or damaged."""
    if (digest := _digest_in(value)) is None:
        return value
    if directory is not None:
        with contextlib.suppress(OSError):
            path = os.path.join(folder_for(directory), digest)
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                pack = file.read(LARGEST_ATTRIBUTE) or b""
            return pack if hashlib.sha256(pack).hexdigest() == digest else None
    return None


def remove_unused(folder: str, in_use: Iterable[Attributes]) -> None:
    """Deletes the packs that none of those recordings refers to.

    A live job may refer to one a moment later. It stores its packs again as it ends.
    """
    used = {_digest_in(known[key].value) for known in in_use for key in known.keys() & PACKS}
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            if _DIGEST.fullmatch(name) and name not in used:
                remove(os.path.join(folder, name))
        os.rmdir(folder)


def _digest_in(value: bytes) -> str | None:
    digest = value[1:66].decode("latin-1")
    return digest if value[:1] == b"@" and _DIGEST.fullmatch(digest) else None

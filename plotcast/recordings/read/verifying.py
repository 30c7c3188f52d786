"""Compares a file's series with their checksums, which is far quicker than decoding them."""

from collections.abc import Callable
from zlib import crc32

from plotcast.recordings import chunks
from plotcast.recordings.read.playback import is_frame
from plotcast.recordings.read.reader import DamageError, Reader


def verify_series(reader: Reader, report: Callable[[DamageError], None]) -> None:
    """Reports each damaged chunk. Frames are left out, since they may take gigabytes."""
    for header, meta in reader.walk(len(chunks.START), report):
        if isinstance(meta, chunks.Data) and not all(map(is_frame, meta.parts)):
            stored = reader._read(header.body_offset, header.stored_bytes)
            if crc32(stored) != header.body_checksum:
                report(reader.damage(header.offset, "its checksum does not match", meta.parts))

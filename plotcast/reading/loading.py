"""`plotcast.load`."""

from plotcast.importers.importer import with_imports
from plotcast.limits import Limits
from plotcast.reading.board import Board
from plotcast.recordings.read.finding import PathLike
from plotcast.recordings.read.gaps import Gaps
from plotcast.sources.archive import Archive


def load(
    path: PathLike,
    *paths: PathLike,
    allow_code: bool | None = None,
    limits: Limits | None = None,
    refresh: bool = False,
) -> Board:
    """The Board of recordings, event files or metric logs. Each path is a file or a directory.

    A damaged chunk is warned about, and its values count as missing. A recording that is cut short
    is warned about too. `refresh` purges the cache of converted logs.
    """
    gaps = Gaps()
    found = with_imports([path, *paths], refresh=refresh, prefers_recordings=True, gaps=gaps)
    archive = Archive(found, allow_code=allow_code, limits=limits, gaps=gaps)
    archive.note_shortfalls(archive.files)
    return Board(archive.catalog(older_frames=True))

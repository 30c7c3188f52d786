"""What a page fetches to play, turn or show in a cell. It asks only for what a user wants."""

import struct
from collections.abc import Iterator, Mapping
from typing import Any

from plotcast.limits import KIB, MIB
from plotcast.plots import Audio, Table, Video
from plotcast.viewer.drawing.films import Film
from plotcast.viewer.drawing.pictures import plain_pixels
from plotcast.viewer.export import media
from plotcast.viewer.panels.points import Dots

Content = tuple[str, Iterator[bytes]]
"""A file's suffix and its parts. Other work goes on between two parts."""

_EARLIER_BYTES, _MOST_EARLIER = 32 * MIB, 64
_PART_BYTES = 256 * KIB
_COUNT = struct.Struct("<I")


class Offers:
    """One panel's media by id. Some earlier ones stay, since a request may cross the next frame."""

    def __init__(self) -> None:
        self.held: dict[str, Any] = {}

    def renew(self, shown: Mapping[str, Any]) -> None:
        earlier, room = dict[str, Any](), _EARLIER_BYTES
        for key, each in self.held.items():
            if (
                key not in shown
                and len(earlier) < _MOST_EARLIER
                and (room := room - each.nbytes) > 0
            ):
                earlier[key] = each
        self.held = {**shown, **earlier}


def content_of(offered: object, part: str) -> Content:
    """Raises LookupError."""
    match offered, part:
        case Audio() as audio, "wav":
            return "wav", iter([media.to_wav(audio)])
        case Video() as video, "webp":
            return "webp", iter([media.to_webp(video)])
        case Video() as video, "frames":
            return "bin", _frames(Film(video))
        case Dots() as dots, "dots":
            counts = _COUNT.pack(len(dots.places)) + _COUNT.pack(len(dots.palette))
            arrays = (dots.palette, dots.places, dots.class_places)
            return "bin", iter([counts, *(each.tobytes() for each in arrays)])
        case Table() as table, _ if part.isdecimal():
            suffix, picture = media.to_picture(plain_pixels(table.image(int(part))))
            return suffix, iter([picture])
    raise LookupError(part)


def _frames(film: Film) -> Iterator[bytes]:
    """Each as a picture of its own after its length, so that the page can show any at once."""
    part = bytearray()
    for number in range(len(film)):
        _, picture = media.to_picture(film.frame(number, media.LONGEST_SIDE))
        part += _COUNT.pack(len(picture)) + picture
        if len(part) > _PART_BYTES or number % 32 == 31:
            yield bytes(part)
            part.clear()
    yield bytes(part)

"""Videos: a strip of frames, from the first to the last."""

import functools
import io
import struct
from collections.abc import Iterator

import numpy as np

from plotcast.limits import KIB
from plotcast.plots import Video
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.films import Film
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.pictures import range_text
from plotcast.viewer.drawing.reduction import count_nonfinite
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.picture_grid import (
    LONGEST_SIDE,
    draw_captions,
    is_kept_exact,
    picture_cells,
    reduced,
    to_picture,
)
from plotcast.viewer.panels.scene import Layer, LayerGroup, MediaFile, Reading, Scene

_COUNTS = (12, 8, 6, 4, 3, 2)
_SMALLEST_FRAME_AREA = 85 * 85
_PART_BYTES = 256 * KIB


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    scene.report_odd(sum(count_nonfinite(layer.latest.array) for layer in scene.layers))
    films = {id(layer): Film(layer.latest) for layer in scene.layers}
    ranges = {film.shown for film in films.values()}

    def facts(group: LayerGroup) -> list[str]:
        video, film = group.layers[0].latest, films[id(group.layers[0])]
        length = f"{len(film):,} frames at {numbers.number(video.fps)} fps"
        return [range_text(film.shown, ranges), length]

    for group, cell in side_by_side(painter, box, scene, 2.2, facts=facts):
        _draw_strip(painter, cell, scene, group.layers[0], films[id(group.layers[0])])


def serve(video: Video, part: str) -> MediaFile:
    """Returns the "frames" that a page plays, or a "webp" animation that any browser shows."""
    if part == "frames":
        return "bin", _frames(Film(video))
    if part == "webp":
        return "webp", iter([_animation(video)])
    raise LookupError(part)


def _frames(film: Film) -> Iterator[bytes]:
    """Yields each frame as a picture of its own, after its length, so that a page can seek."""
    part = bytearray()
    for number in range(len(film)):
        _, picture = to_picture(film.frame(number, LONGEST_SIDE))
        part += struct.pack("<I", len(picture)) + picture
        if len(part) > _PART_BYTES or number % 32 == 31:
            yield bytes(part)
            part.clear()
    yield bytes(part)


def _animation(video: Video) -> bytes:
    film, file = Film(video), io.BytesIO()
    first, *rest = (reduced(film.frame(number, LONGEST_SIDE)) for number in range(len(film)))
    ends = np.rint(np.arange(len(film) + 1) * min(1000 / video.fps, 60_000))
    options = {"lossless": is_kept_exact(first), "quality": 85, "method": 0, "save_all": True}
    first.save(file, "WEBP", append_images=rest, duration=np.diff(ends).tolist(), **options)
    return file.getvalue()


def _draw_strip(painter: Painter, box: Box, scene: Scene, layer: Layer, film: Film) -> None:
    video: Video = layer.latest
    box, bar = scene.split_for_player(box)
    for count in (min(most, len(film)) for most in _COUNTS):
        cells, is_captioned = picture_cells(box, count, film.aspect, True)
        if cells[0].width * cells[0].height >= _SMALLEST_FRAME_AREA:
            break
    chosen = np.linspace(0, len(film) - 1, count).round().astype(int).tolist()
    times = tuple(f"{numbers.number(number / video.fps, 3)} s" for number in chosen)
    for number, cell, time in zip(chosen, cells, times, strict=True):
        painter.picture(cell, film.frame(number, 2 * max(painter.size_of(cell))))
        reading = Reading(f"frame {number + 1:,} of {len(film):,}, at {time}")
        scene.probes.append((cell, functools.partial(_always, reading)))
    if is_captioned:
        draw_captions(painter, cells, times)
    scene.media[own := layer.id_of(video, video.array)] = video
    scene.add_player(layer, own, box, bar, {"frames": len(film), "fps": video.fps})


def _always(reading: Reading, _x: float, _y: float) -> Reading:
    return reading

"""Videos: a strip of frames, from the first to the last."""

import functools

import numpy as np

from plotcast.plots import Video
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.films import Film
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.pictures import USUAL_RANGES
from plotcast.viewer.drawing.reduction import count_nonfinite
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.picture_grid import draw_captions, picture_cells
from plotcast.viewer.panels.scene import Layer, Player, Reading, Scene

_COUNTS = (12, 8, 6, 4, 3, 2)
_SMALLEST_FRAME_AREA = 85 * 85


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    first: Video = scene.layers[0].latest
    scene.notes.append(f"{first.batch.shape[1]:,} frames at {numbers.number(first.fps)} fps")
    scene.report_odd(sum(count_nonfinite(layer.latest.array) for layer in scene.layers))
    for group, cell in side_by_side(painter, box, scene, 2.2):
        _draw_strip(painter, cell, scene, group.layers[0])


def _draw_strip(painter: Painter, box: Box, scene: Scene, layer: Layer) -> None:
    video: Video = layer.latest
    film, (box, bar) = Film(video), scene.split_for_player(box)
    if film.shown not in USUAL_RANGES and len(scene.layers) == 1:
        low, high = (numbers.number(end, 3) for end in film.shown[:2])
        scene.notes.insert(0, f"{low} to {high}")
    for count in (min(each, len(film)) for each in _COUNTS):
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
    facts = {"frames": len(film), "fps": video.fps}
    scene.players.append(Player(video.kind, own, numbers.integer(video.step), box, bar, facts))


def _always(reading: Reading, _x: float, _y: float) -> Reading:
    return reading

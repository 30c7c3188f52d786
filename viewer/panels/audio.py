"""Sound: each channel's waveform, above a spectrogram."""

import functools
import io
import math
import wave

import numpy as np
from matplotlib import colormaps

from plotcast.plots import Audio
from plotcast.plots.base import Array
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes, draw_axes, room_for_ticks
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.drawing.theme import NOT_FINITE, TICK_SIZE, Colour, faded
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.scene import LabelledText, Layer, LayerGroup, MediaFile, Reading, Scene

_WAVE_SHARE = 0.38  # of the height
_FULL_SCALE = 0.99996  # the highest of 16 bits is a little less than 1
_WINDOW_SECONDS, _MOST_WINDOWS, _DECIBELS = 0.025, 2048, 80


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    clipped = nonfinite = 0
    for group, cell in side_by_side(painter, box, scene, 2.2, facts=_facts):
        levels = (audio := group.layers[0].latest).levels()
        is_broken = ~np.isfinite(audio.data.reshape(levels.shape))
        is_clipped = _clipping(levels, audio.data.itemsize == 1) & ~is_broken
        clipped, nonfinite = clipped + int(is_clipped.sum()), nonfinite + int(is_broken.sum())
        marks = ((is_clipped, painter.theme.alert), (is_broken, NOT_FINITE))
        np.nan_to_num(levels, copy=False, posinf=0, neginf=0)
        _draw_clip(painter, cell, scene, group.layers[0], levels.clip(-1e6, 1e6, levels), marks)
    scene.report_odd(nonfinite)
    if clipped:
        scene.alerts.append(f"{clipped:,} clipped")


def _facts(group: LayerGroup) -> list[str]:
    audio: Audio = group.layers[0].latest
    return [f"{numbers.number(audio.seconds, 3)} s at {audio.rate:,} Hz"]


def serve(audio: Audio, part: str) -> MediaFile:
    """Returns a WAV file of 16 bits. What is not finite is silent; what is too loud is clipped."""
    if part != "wav":
        raise LookupError(part)
    levels = np.nan_to_num(audio.levels(), copy=False, posinf=0, neginf=0).clip(-1, 1)
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((levels.shape[1], 2, audio.rate, len(levels), "NONE", ""))
        writer.writeframes(np.rint(levels * 32768).clip(None, 32767).astype("<i2").tobytes())
    return "wav", iter([file.getvalue()])


def _clipping(levels: Array, has_8_bits: bool) -> Array:
    """Marks the samples beyond full scale, and those that stay at it three times in a row.

    A normalised sound touches full scale with its peak, and that is not clipping.
    """
    full = 127 / 128 if has_8_bits else _FULL_SCALE
    found = np.asarray((levels > 1) | (levels < -1))
    for is_at_end in (levels >= full, levels <= -full):
        is_flat = is_at_end[:-2] & is_at_end[1:-1] & is_at_end[2:]
        for shift in range(3):
            found[shift : shift + len(is_flat)] |= is_flat
    return found


def _draw_clip(
    painter: Painter,
    box: Box,
    scene: Scene,
    layer: Layer,
    levels: Array,
    marks: tuple[tuple[Array, Colour], ...],
) -> None:
    audio: Audio = layer.latest
    box, bar = scene.split_for_player(box)
    wanted = Span(0, audio.seconds).limited(scene.style.xlim)
    start = int(min(max(0, wanted.low * audio.rate), len(levels) - 1))
    stop = math.ceil(min(max(start + 1, wanted.high * audio.rate), len(levels)))
    times, pitches = Span(start / audio.rate, stop / audio.rate), Span(0, audio.rate / 2000)
    lower = box.inset(top=box.height * _WAVE_SHARE)
    across, up = room_for_ticks(lower)
    x_ticks = [(share, f"{label} s") for share, label in times.ticks(across)]
    y_ticks = [(share, f"{label} kHz" if share else label) for share, label in pitches.ticks(up)]
    area = draw_axes(painter, lower, x_ticks, y_ticks)
    width, height = painter.size_of(area)
    shades = _spectrogram(levels, start, stop, audio.rate, width)
    if len(shades) > height:  # an average would dim a pure tone
        shades = np.maximum.reduceat(shades, np.arange(height) * len(shades) // height)
    painter.picture(area, (scene.colours() or colormaps["magma"])(shades, bytes=True))
    upper = Box(area.left, box.top + 4, area.width, max(1, area.top - box.top - 10))
    peak = max(-float(levels[start:stop].min()), float(levels[start:stop].max())) or 1.0
    x, muted = area.left - 6, painter.theme.muted
    painter.text(x, upper.middle[1], f"±{numbers.number(peak, 2)}", muted, TICK_SIZE, align="right")
    starts = np.arange(width) * (stop - start) // width
    for channel, lane in enumerate(upper.cells(1, levels.shape[1], 2)):
        own, axes = levels[start:stop, channel], Axes(lane, times, Span(-peak, peak))
        high, low = (axes.ys(extreme.reduceat(own, starts)) for extreme in (np.maximum, np.minimum))
        painter.columns(lane.left, high - 0.5, low + 0.5, layer.look.colour)
        for is_marked, colour in marks:
            if (columns := np.logical_or.reduceat(is_marked[start:stop, channel], starts)).any():
                wide = np.convolve(columns, np.ones(min(3, width)), "same") > 0
                bottoms = np.where(wide, lane.bottom, lane.top)
                painter.columns(lane.left, np.full(width, lane.top), bottoms, faded(colour, 0.7))
    whole = Axes(Box(area.left, upper.top, area.width, area.bottom - upper.top), times, pitches)
    scene.offer(whole, functools.partial(_read, Axes(area, times, pitches), audio))
    scene.media[own_id := layer.id_of(audio, audio.data)] = audio
    facts = {"seconds": audio.seconds, "from": times.low, "to": times.high}
    scene.add_player(layer, own_id, whole.area, bar, facts)


def _spectrogram(levels: Array, start: int, stop: int, rate: int, columns: int) -> Array:
    """Returns shades from 0 to 1 for the loudest 80 dB, with the highest pitch first.

    The channels' powers are added, since their samples might cancel out.
    """
    size = min(2048, 2 ** round(math.log2(rate * _WINDOW_SECONDS)))
    per_column = min(
        max(1, 2 * (stop - start) // size // columns), max(1, _MOST_WINDOWS // columns)
    )
    middles = np.linspace(start, stop - 1, columns * per_column).astype(np.int64)
    places = middles[:, np.newaxis] + np.arange(size) - size // 2
    windows = levels.take(places, axis=0, mode="clip")
    windows[(places < 0) | (places >= len(levels))] = 0
    spectra = np.fft.rfft(windows * np.hanning(size)[:, np.newaxis], axis=1)
    power = (abs(spectra) ** 2).sum(axis=2).reshape(columns, per_column, -1).max(axis=1)
    decibels = 10 * np.log10(power / (power.max() or 1) + 1e-30)
    return np.asarray((1 + decibels / _DECIBELS).clip(0, 1).T[::-1])


def _read(axes: Axes, audio: Audio, x: float, y: float) -> Reading:
    seconds = axes.x_at(x)
    number = min(max(0, int(seconds * audio.rate)), len(audio.data) - 1)
    values = ", ".join(
        numbers.number(float(sample), 5) for sample in audio.data[number].reshape(-1)
    )
    pitch = f", {1000 * axes.y_at(y):,.0f} Hz" if axes.area.holds(x, y) else ""
    return Reading(
        f"{seconds:,.3f} s{pitch}", [LabelledText(None, f"sample {number:,}:  {values}")]
    )

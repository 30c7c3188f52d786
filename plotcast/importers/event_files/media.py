"""Decodes the pictures, animations and sounds in TensorBoard's events."""

import io
import math
import warnings
import wave

import numpy as np
import PIL.Image
import PIL.ImageSequence

from plotcast.limits import Limits
from plotcast.plots import Audio, Image, Plot, Video
from plotcast.plots.base import Array, require
from plotcast.plots.video import MOST_FRAMES

_LARGEST = Limits().frame_bytes


def to_images(encoded: list[bytes], step: int, time: float) -> Plot:
    """Decodes a batch of pictures. A lone animated GIF is a video, as PyTorch writes them."""
    pictures = []
    for data in encoded:
        with warnings.catch_warnings():
            warnings.simplefilter("error", PIL.Image.DecompressionBombWarning)
            with PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF")) as picture:
                # A clip in which nothing moves is a GIF of one frame, but still has a duration.
                if picture.format == "GIF" and "duration" in picture.info and len(encoded) == 1:
                    return _video(picture, step, time)
                is_plain = picture.mode in ("L", "RGB", "RGBA")
                pictures.append(np.array(picture if is_plain else picture.convert("RGBA")))
    layout = ("N" if len(pictures) > 1 else "") + ("HWC" if pictures[0].ndim == 3 else "HW")
    array = np.stack(pictures) if len(pictures) > 1 else pictures[0]
    return Image(step=step, time=time, array=array, layout=layout)


def _video(animation: PIL.Image.Image, step: int, time: float) -> Video:
    """Decodes a GIF, and repeats the equal frames that it stores once with a longer duration."""
    most = min(MOST_FRAMES, _LARGEST // (3 * animation.width * animation.height))
    frames, durations = list[Array](), list[int]()
    for frame in PIL.ImageSequence.Iterator(animation):
        require(len(frames) < most, "it is too large")
        frames.append(np.asarray(frame.convert("RGB")))
        durations.append(int(frame.info.get("duration", 0)) or 10)
    shortest = min(durations)
    repeats = [math.floor(duration / shortest + 0.5) for duration in durations]
    require(sum(repeats) <= most, "it is too large")
    array, fps = np.stack(frames).repeat(repeats, axis=0), 1000 * sum(repeats) / sum(durations)
    return Video(step=step, time=time, array=array, layout="THWC", fps=fps)


def to_audio(encoded: bytes, step: int, time: float) -> Audio:
    with wave.open(io.BytesIO(encoded)) as file:
        dtype = {1: "u1", 2: "<i2", 4: "<i4"}[file.getsampwidth()]
        samples = np.frombuffer(file.readframes(file.getnframes()), dtype)
        if file.getnchannels() > 1:
            samples = samples.reshape(-1, file.getnchannels())
        return Audio(step=step, time=time, data=samples, rate=file.getframerate())

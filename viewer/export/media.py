"""Videos, sound and images as files that browsers and players know."""

import io
import wave

import numpy as np
import PIL.Image

from plotcast.plots import Audio, Video
from plotcast.viewer.drawing.films import Film
from plotcast.viewer.drawing.lettering import Pixels

LONGEST_SIDE = 1280
_MOST_LOSSLESS_PIXELS = 160 * 160


def to_wav(audio: Audio) -> bytes:
    """16 bits. What is not finite is silent, and what is beyond full scale is clipped."""
    levels = np.nan_to_num(audio.levels(), copy=False, posinf=0, neginf=0).clip(-1, 1)
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((levels.shape[1], 2, audio.rate, len(levels), "NONE", ""))
        writer.writeframes(np.rint(levels * 32768).clip(None, 32767).astype("<i2").tobytes())
    return file.getvalue()


def to_webp(video: Video) -> bytes:
    """An animation, which is lossy unless its frames are small."""
    film, file = Film(video), io.BytesIO()
    first, *rest = (_picture(film.frame(n, LONGEST_SIDE), LONGEST_SIDE) for n in range(len(film)))
    ends = np.rint(np.arange(len(film) + 1) * min(1000 / video.fps, 60_000))
    options = {"lossless": _is_small(first), "quality": 85, "method": 0, "save_all": True}
    first.save(file, "WEBP", append_images=rest, duration=np.diff(ends).tolist(), **options)
    return file.getvalue()


def to_picture(pixels: Pixels, longest_side: int = LONGEST_SIDE) -> tuple[str, bytes]:
    """Its format and bytes: PNG if it is small or transparent, and else JPEG, which is faster."""
    picture, file = _picture(pixels, longest_side), io.BytesIO()
    if _is_small(picture) or pixels[..., 3].min() < 255:
        picture.save(file, "PNG", compress_level=1)
        return "png", file.getvalue()
    picture.convert("RGB").save(file, "JPEG", quality=92, subsampling=0)
    return "jpeg", file.getvalue()


def _picture(pixels: Pixels, longest_side: int) -> PIL.Image.Image:
    picture = PIL.Image.fromarray(pixels)
    picture.thumbnail((longest_side, longest_side), PIL.Image.Resampling.BOX)
    return picture


def _is_small(picture: PIL.Image.Image) -> bool:
    return picture.width * picture.height <= _MOST_LOSSLESS_PIXELS

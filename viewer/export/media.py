# TRANSITION
from plotcast.plots import Audio, Video
from plotcast.viewer.panels import audio, video
from plotcast.viewer.panels.picture_grid import to_picture

__all__ = ["to_picture", "to_wav", "to_webp"]


def to_wav(plot: Audio) -> bytes:
    return b"".join(audio.serve(plot, "wav")[1])


def to_webp(plot: Video) -> bytes:
    return b"".join(video.serve(plot, "webp")[1])

"""What images, videos and the cells of tables share: placing pictures, and encoding them."""

import io
from collections.abc import Sequence

import PIL.Image

from plotcast.plots.base import Array
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.pictures import plain_pixels
from plotcast.viewer.drawing.theme import TICK_SIZE

LONGEST_SIDE = 1280  # of a picture that is sent to a browser
_MOST_LOSSLESS_PIXELS = 160 * 160
_CAPTION_HEIGHT = 14
_NARROWEST_CAPTIONED = 24
_GAP = 2
_THINNEST = 6


def picture_cells(box: Box, count: int, aspect: float, captioned: bool) -> tuple[list[Box], bool]:
    """Returns the largest equal cells, and whether they have room for readable captions."""
    below = _CAPTION_HEIGHT if captioned else 0
    # A single row or column of pixels is widened, so that it can be seen.
    aspect = min(max(aspect, min(1, _THINNEST / box.height)), max(1, box.width / _THINNEST))

    def tallest(columns: int) -> float:
        return (box.height + _GAP) / -(-count // columns) - _GAP - below

    def cell_width(columns: int) -> float:
        return min((box.width + _GAP) / columns - _GAP, tallest(columns) * aspect)

    columns = max(range(1, count + 1), key=cell_width)
    side, rows = max(1, cell_width(columns)), -(-count // columns)
    if captioned and side < _NARROWEST_CAPTIONED:
        return picture_cells(box, count, aspect, False)
    height = max(1, min(side / aspect, tallest(columns)))
    across, down = side + _GAP, height + below + _GAP
    left = box.left + (box.width + _GAP - columns * across) / 2
    top = box.top + (box.height + _GAP - rows * down) / 2
    places = (divmod(number, columns) for number in range(count))
    return [Box(left + x * across, top + y * down, side, height) for y, x in places], captioned


def draw_captions(painter: Painter, cells: Sequence[Box], captions: tuple[str, ...]) -> None:
    for cell, caption in zip(cells, captions, strict=False):
        text = painter.shorten(caption, cell.width + 1, TICK_SIZE, among=captions)
        x, y = cell.middle[0], cell.bottom + _CAPTION_HEIGHT / 2
        painter.text(x, y, text, painter.theme.muted, TICK_SIZE, align="centre")


def draw_thumbnail(painter: Painter, box: Box, image: Array) -> None:
    """Draws an (H, W, C) image at the top left of the box."""
    place = box.fitted(image.shape[1] / image.shape[0])._replace(left=box.left, top=box.top)
    painter.picture(place, plain_pixels(image))


def to_picture(pixels: Pixels, longest_side: int = LONGEST_SIDE) -> tuple[str, bytes]:
    """Returns a suffix and a file: PNG if it is small or transparent, or else the faster JPEG."""
    picture, file = reduced(pixels, longest_side), io.BytesIO()
    if is_kept_exact(picture) or pixels[..., 3].min() < 255:
        picture.save(file, "PNG", compress_level=1)
        return "png", file.getvalue()
    picture.convert("RGB").save(file, "JPEG", quality=92, subsampling=0)
    return "jpeg", file.getvalue()


def reduced(pixels: Pixels, longest_side: int = LONGEST_SIDE) -> PIL.Image.Image:
    picture = PIL.Image.fromarray(pixels)
    picture.thumbnail((longest_side, longest_side), PIL.Image.Resampling.BOX)
    return picture


def is_kept_exact(picture: PIL.Image.Image) -> bool:
    """Tells whether a picture is so small that, enlarged, it would show lossy compression."""
    return picture.width * picture.height <= _MOST_LOSSLESS_PIXELS

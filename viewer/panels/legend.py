"""Labels that tell the layers of a panel apart."""

import functools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import TEXT_SIZE, TICK_SIZE
from plotcast.viewer.panels.scene import LabelledText, LayerGroup, Look, Scene

_ROW_HEIGHT = 18
_BADGE_HEIGHT = 15
_SMALLEST_CELL_AREA = 110 * 90
_MOST_ENTRIES = 64  # more never fit
_NARROWEST_ENTRY = 20
_ROWS_OF_A_SWEEP = 4
_MOST_OF_A_SWEEP = 16  # of more, a legend names too few to be worth its room
_LONGEST_LABEL = 400  # characters; none has room for more
_SETTING = re.compile(r" [^\s=]+=")
_KEY_PATH = re.compile(r"[^\s=]+\.(?=[^\s=.]+=)")


def badge_width(painter: Painter, label: str) -> float:
    return max(_BADGE_HEIGHT, painter.measure(label, TICK_SIZE, face="bold") + 8)


def draw_badge(painter: Painter, left: float, y: float, look: Look) -> float:
    """Draws a label on its colour, and returns the badge's width."""
    width, ink = badge_width(painter, look.label), painter.theme.card
    painter.rounded(Box(left, y - _BADGE_HEIGHT / 2, width, _BADGE_HEIGHT), 4, look.colour)
    painter.text(left + width / 2, y, look.label, ink, TICK_SIZE, align="centre", face="bold")
    return width


def shortened(painter: Painter, look: Look, room: float, among: tuple[str, ...] = ()) -> Look:
    """Fits a label into `room`, and keeps what tells it from the labels that it is `among`."""
    for forms in shorter_forms(among if look.label in among else (look.label,)):
        label = forms[look.label]
        if painter.measure(label[:_LONGEST_LABEL], TICK_SIZE, face="bold") <= room:
            return Look(label, look.colour)
    others = tuple(forms.values())
    return Look(painter.shorten(label, room, TICK_SIZE, face="bold", among=others), look.colour)


@functools.lru_cache(maxsize=256)
def shorter_forms(labels: tuple[str, ...]) -> list[dict[str, str]]:
    """Returns ever shorter forms of the labels that still tell them apart.

    In `mnist optimizer.lr=0.1` the values tell most, so the name and then the keys are left out.
    """
    whole = {label: label for label in labels}
    for is_named in (False, True):  # the name stays if settings alone do not tell the labels apart
        parts = {label: _parted(label, is_named) for label in labels}
        if len(set(parts.values())) == len(whole):
            break
    last_keys = {label: _KEY_PATH.sub("", part) for label, part in parts.items()}
    values = {label: _SETTING.sub(" ", f" {part}")[1:] for label, part in parts.items()}
    levels = (whole, parts, last_keys, values)
    return [forms for forms in levels if len(set(forms.values())) == len(whole)]


def briefest(labels: Iterable[str]) -> dict[str, str]:
    """Returns the shortest form of each label that still tells it from the others."""
    return shorter_forms(tuple(labels))[-1]


def _parted(label: str, is_named: bool) -> str:
    first = _SETTING.search(f" {label}")
    return label[first.start() :] if first and not is_named else label


def draw_legend(painter: Painter, box: Box, entries: Sequence[LabelledText]) -> Box:
    """Draws a badge and a text for each entry, in a few rows. Returns the box below them."""
    count, entries = len(entries), entries[:_MOST_ENTRIES]
    has_settings = any(look and _SETTING.search(f" {look.label}") for look, _ in entries)
    rows = (_ROWS_OF_A_SWEEP if count <= _MOST_OF_A_SWEEP else 1) if has_settings else 2
    entries = entries[: rows * max(2, int(box.width / _NARROWEST_ENTRY))]  # measuring is slow
    labels = tuple(look.label for look, _ in entries if look)
    room = max(110, box.width / (min(2, count) if has_settings else count) - 70)
    looks = [
        shortened(painter, look, room, labels) if look and look.label else None
        for look, _ in entries
    ]
    if not any(looks) and not any(text for _, text in entries):
        return box.inset(top=4)
    badge = max(badge_width(painter, look.label) + 3 if look else 0 for look in looks)
    for size in (TEXT_SIZE, TICK_SIZE):
        needed = badge + max(painter.measure(text, size) for _, text in entries) + 5
        fitting = max(1, int((box.width + 5) / needed))
        if fitting >= count:
            break
    columns = count if fitting >= count else min(fitting, math.ceil(count / 2))
    # Equal slots keep the entries still while their numbers change.
    roomy = max(needed + 8, badge + 70) if entries[0].text else needed
    slot = min((box.width + 5) / columns, roomy)
    most = min(rows * columns, len(entries))
    shown = count if count <= most else most - 1
    for index in range(min(count, shown + 1)):
        x, y = box.left + index % columns * slot, box.top + 8 + index // columns * _ROW_HEIGHT
        if index == shown:
            painter.text(x, y, f"+{count - shown} more", painter.theme.muted, size)
            break
        if look := looks[index]:
            x += draw_badge(painter, x, y, look) + 3
        painter.text(x, y, entries[index].text, None, size)
    return box.inset(top=_ROW_HEIGHT * min(rows, math.ceil(count / columns)) + 4)


def side_by_side(
    painter: Painter, box: Box, scene: Scene, aspect: float, groups: Sequence[LayerGroup] = ()
) -> Iterator[tuple[LayerGroup, Box]]:
    """Yields a labelled cell for each group, or else each worker, for what cannot be overlaid."""
    groups = groups or [LayerGroup(layer.look, [layer]) for layer in scene.layers]
    shown = groups[: max(4, int(box.width * box.height / _SMALLEST_CELL_AREA))]
    if len(shown) < len(groups):
        scene.notes.append(f"{len(shown)} of {len(groups)} shown")
    if len(groups) == 1 and not groups[0].look.label:
        yield groups[0], box
        return
    labels = tuple(group.look.label for group in shown)
    for group, cell in zip(shown, box.cells(*box.best_grid(len(shown), aspect), 6), strict=False):
        look = shortened(painter, group.look, cell.width - 10, labels)
        width = badge_width(painter, look.label)
        beside = width < 24
        yield group, cell.inset(left=width + 4) if beside else cell.inset(top=_BADGE_HEIGHT + 3)
        draw_badge(painter, cell.left, cell.top + _BADGE_HEIGHT / 2, look)


def overlap(one: Box, other: Box) -> bool:
    """Returns whether two labels in these boxes would cover each other."""
    across = one.left < other.right and other.left < one.right
    return across and one.top < other.bottom and other.top < one.bottom

"""Labels that tell the layers of a panel apart."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.colours import class_colour
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import TEXT_SIZE, TICK_SIZE, Colour
from plotcast.viewer.panels.scene import LabelledText, LayerGroup, Look, Scene

_ROW_HEIGHT = 18
_BADGE_HEIGHT = 15
_CAPTION_HEIGHT = 14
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
    if has_settings and count <= rows:  # A row for each is better than labels that are cut.
        widths = (
            painter.measure(b[:_LONGEST_LABEL], TICK_SIZE, face="bold")
            for b in briefest(labels).values()
        )
        room = max(room, min(max(widths), box.width - 110))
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
    painter: Painter,
    box: Box,
    scene: Scene,
    aspect: float,
    groups: Sequence[LayerGroup] = (),
    *,
    facts: Callable[[LayerGroup], Sequence[str]] = lambda _: (),
) -> Iterator[tuple[LayerGroup, Box]]:
    """Yields a labelled cell for each group, or else each worker, for what cannot be overlaid.

    `facts` gives texts about a group, such as its size. One that holds for all becomes a note of
    the panel. The others are written in their own cells, so that none seems to speak for all.
    """
    groups = groups or [LayerGroup(layer.look, [layer]) for layer in scene.layers]
    shown = groups[: max(4, int(box.width * box.height / _SMALLEST_CELL_AREA))]
    stated = [list(filter(None, facts(group))) for group in shown]
    common = [fact for fact in stated[0] if all(fact in own for own in stated)]
    scene.notes += common
    if len(shown) < len(groups):
        scene.notes.append(f"{len(shown)} of {len(groups)} shown")
    if len(groups) == 1 and not groups[0].look.label:
        yield groups[0], box
        return
    labels = tuple(group.look.label for group in shown)
    cells = box.cells(*box.best_grid(len(shown), aspect), 6)
    looks = [shortened(painter, group.look, cells[0].width - 10, labels) for group in shown]
    captions = [[fact for fact in own if fact not in common] for own in stated]
    indent = max(badge_width(painter, look.label) for look in looks) + 4
    lines = [_packed(painter, own, cells[0].width - indent, cells[0].width) for own in captions]
    # All cells give up the same room, so that their pictures have one size.
    top = _BADGE_HEIGHT + 3 + _CAPTION_HEIGHT * (max(map(len, lines)) - 1)
    is_beside = indent < 28 and not any(captions)
    for group, cell, look, own in zip(shown, cells, looks, lines, strict=False):
        yield group, cell.inset(left=indent) if is_beside else cell.inset(top=top)
        x, y = cell.left, cell.top + _BADGE_HEIGHT / 2
        draw_badge(painter, x, y, look)
        for row, text in enumerate(own):
            left, y_of_row = x if row else x + indent, y + row * _CAPTION_HEIGHT
            fitted = painter.shorten(text, cell.width, TICK_SIZE)
            painter.text(left, y_of_row, fitted, painter.theme.muted, TICK_SIZE)
    for label, own in zip(labels, captions, strict=True):
        scene.captions += [f"{label}: {' · '.join(own)}"] if own else []


def _packed(painter: Painter, texts: Sequence[str], first_width: float, width: float) -> list[str]:
    """Puts the texts on as few lines as they need. The first is narrower, and may stay empty."""
    lines = [""]
    for text in texts:
        joined = " · ".join(filter(None, (lines[-1], text)))
        if painter.measure(joined, TICK_SIZE) <= (width if len(lines) > 1 else first_width):
            lines[-1] = joined
        else:
            lines.append(text)
    return lines


def one_legend(looks: Sequence[Look]) -> dict[str, Look]:
    """Gives each label one colour of its own, so that one legend holds for several plots.

    A label keeps the colour that it first comes with, unless another label has that already.
    """
    wanted = {look.label: look for look in reversed(looks)}
    reserved = {look.colour for look in wanted.values()}
    spare = (colour for colour in map(class_colour, itertools.count()) if colour not in reserved)
    legend, taken = dict[str, Look](), set[Colour]()
    for label in dict.fromkeys(look.label for look in looks):
        colour = wanted[label].colour
        legend[label] = Look(label, next(spare) if colour in taken else colour)
        taken.add(colour)
    return legend


def overlap(one: Box, other: Box) -> bool:
    """Returns whether two labels in these boxes would cover each other."""
    across = one.left < other.right and other.left < one.right
    return across and one.top < other.bottom and other.top < one.bottom

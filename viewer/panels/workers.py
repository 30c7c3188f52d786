"""The workers panel. Those in trouble come first."""

from plotcast.analysis.diagnosis.health import Health, gravest_first
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import Colour, Theme
from plotcast.viewer.panels.rows import Cell, Row, badge, draw_table
from plotcast.viewer.panels.scene import Look, Scene

HEADER = ("", "state", "step", "steps/s", "per step", "host", "pid")
_ROOM_FOR_DETAIL = 560


def condition_text(health: Health) -> str:
    text, time = condition_parts(health)
    return text if time is None else f"{text} {numbers.clock(time)}"


def condition_parts(health: Health) -> tuple[str, float | None]:
    """The words, and a time that follows them, which a page gives in its own zone."""
    if health.condition == "straggler" and health.is_slow:
        return f"straggler, {health.slowness:.1f}× slower", None
    if health.place:
        return f"{health.condition} at {health.place}", None
    if health.since is None:
        return health.condition, None
    is_stalled = health.condition == "stalled"
    return "stalled since" if is_stalled else f"{health.condition}, last heard", health.since


def condition_colour(health: Health, theme: Theme) -> Colour:
    if health.condition in ("straggler", "interrupted", "waiting"):
        return theme.caution
    colours = {"live": theme.good, "finished": theme.muted, "ended": theme.muted}
    return colours.get(health.condition, theme.alert)


def remark(scene: Scene, workers: list[Health]) -> None:
    if troubled := sum(health.is_troubled for health in workers):
        scene.alerts.append(f"{troubled:,} in trouble")
    sources = dict.fromkeys(health.paced_by for health in workers if health.paced_by)
    scene.notes += [f"steps of {name}" for name in sources if len(sources) == 1]


def draw(painter: Painter, box: Box, scene: Scene, workers: list[tuple[Look, Health]]) -> None:
    workers = sorted(workers, key=lambda worker: gravest_first(worker[1].condition))
    remark(scene, [health for _, health in workers])

    def row_at(number: int) -> Row:
        look, health = workers[number]
        colour, seconds = condition_colour(health, painter.theme), health.seconds_per_step
        slow = painter.theme.caution if health.is_slow else None
        state = condition_text(health) if box.width > _ROOM_FOR_DETAIL else health.condition
        cells = [
            badge(Look(look.label or health.worker, look.colour)),
            Cell(state, colour=colour),
            Cell("–" if health.step is None else numbers.integer(health.step), True),
            Cell(numbers.number(1 / seconds, 3) if seconds else "–", True),
            Cell(numbers.duration(seconds) if seconds else "–", True, slow),
            Cell(health.host),
            Cell(str(health.pid), True),
        ]
        return Row(cells, colour if health.is_troubled else None)

    draw_table(painter, box, scene, HEADER, len(workers), row_at)

"""The workers panel. Those in trouble come first."""

import math

from plotcast.analysis.diagnosis.health import Health, gravest_first
from plotcast.support.durations import duration
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.theme import Colour, Theme
from plotcast.viewer.panels.scene import Record, Scene, ShownWorker
from plotcast.viewer.panels.sheet import Cell, Sheet, SheetRow, badges, text_of, value_of

_PACE_COLUMNS = ("step", "steps/s", "per step")
_UNKNOWN = Cell("–", math.nan)


def sheet(scene: Scene) -> Sheet:
    workers, theme = _in_order(scene), scene.theme
    if troubled := sum(worker.health.is_troubled for worker in workers):
        scene.alerts.append(f"{troubled:,} in trouble")
    if len(pacers := {worker.health.paced_by for worker in workers} - {None}) == 1:
        scene.notes.append(f"steps of {pacers.pop()}")
    labels = badges(worker.look for worker in workers)
    has_steps = any(worker.health.step is not None for worker in workers)

    def row_at(place: int) -> SheetRow:
        _, look, health = workers[place]
        step = _UNKNOWN if health.step is None else Cell(numbers.integer(health.step), health.step)
        rate = pace = _UNKNOWN
        if seconds := float(health.seconds_per_step or 0):
            rate = Cell(numbers.number(1 / seconds, 3), 1 / seconds)
            pace = Cell(
                duration(seconds), seconds, colour=theme.caution if health.is_slow else None
            )
        paces = (step, rate, pace) if has_steps else ()
        return [labels[look], _state(health, theme), *paces, health.host, health.pid]

    def record_at(place: int) -> Record:
        worker = workers[place]
        return worker.run, worker.health.worker, *map(value_of, row_at(place)[1:])

    columns = ("", "state", *(_PACE_COLUMNS if has_steps else ()), "host", "pid")
    keys = [(labels[look], health) for _, look, health in workers]
    # In a narrow picture, the line at which a worker stands matters more than its host and pid.
    spare = 2 if any(worker.health.place for worker in workers) else 0
    headings = ("run", "worker", *columns[1:])
    return Sheet(
        columns, keys, row_at, spare_columns=spare, record_columns=headings, record_at=record_at
    )


def condition_text(health: Health) -> str:
    words, time = health.wording
    return text_of(Cell(words, time=time))


def condition_colour(health: Health, theme: Theme) -> Colour:
    if health.condition in ("straggler", "interrupted", "waiting"):
        return theme.caution
    colours = {"live": theme.good, "finished": theme.muted, "ended": theme.muted}
    return colours.get(health.condition, theme.alert)


def _in_order(scene: Scene) -> list[ShownWorker]:
    return sorted(scene.workers or (), key=lambda worker: gravest_first(worker.health.condition))


def _state(health: Health, theme: Theme) -> Cell:
    (words, time), colour = health.wording, condition_colour(health, theme)
    brief = None if health.place else health.condition
    return Cell(words, brief=brief, colour=colour, tints_row=health.is_troubled, time=time)

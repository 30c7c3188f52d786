"""Finds a loss that blew up and stayed up.

Healthy losses rise too: at a restart of the learning rate, at a curriculum's next stage, in a
spike, or when a model overfits. But they stay below where the untrained model began, or come down
again. So only two courses count:

    a blow-up    The loss is far above both its recent level and its first value.
    a collapse   It jumped back to about its first value, and has not fallen since, for several
                 times as long as it first took to learn.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from plotcast.analysis.diagnosis.curves import Curve, is_held_out, words_of
from plotcast.analysis.diagnosis.evidence import RunEvidence
from plotcast.analysis.diagnosis.finding import named
from plotcast.analysis.diagnosis.warning import RunWarning
from plotcast.plots.series import Points
from plotcast.store.activity import Place

_Values = NDArray[np.float64]

# These are no loss, or are terms that training trades against the others.
_SIDE_WORDS = frozenset({
    *("scale", "scaler", "best", "min", "max", "lowest", "std", "var", "weight", "coef", "ratio"),
    *("kl", "kld", "reg", "aux", "z", "penalty", "commit", "commitment", "vq", "codebook"),
    *("entropy", "consistency", "sparsity", "balance", "time", "norm", "sum", "cumulative"),
})  # fmt: skip
_PLAIN_WORDS = frozenset({
    *("loss", "losses", "train", "training", "total", "step", "batch", "iter", "epoch", "lm"),
    *("avg", "mean", "metrics"),
})  # fmt: skip
_MOST_CURVES, _MOST_POINTS, _SMOOTHED_POINTS = 16, 4096, 5
_BLOW_UP, _COLLAPSE = 5.0, 3.0  # times the recent level
_ABOVE_FIRST, _FAR_ABOVE_FIRST = 2.0, 50.0
_LOST_PROGRESS = 0.75
# It must stay up for this many points, or for fewer that are far apart.
_HELD_POINTS, _FEW_POINTS, _HELD_STEPS, _HELD_SHARE = 30, 6, 100, 0.02


class Rise(NamedTuple):
    step: int
    before: float
    after: float
    steps: int
    """For how many steps it has been up."""


def divergence(evidence: RunEvidence) -> Iterator[RunWarning]:
    curves, workers = evidence.logged.curves, evidence.worker_keys
    suspects = list(filter(_may_have_risen, _main_losses(curves.losses(workers))))
    if not suspects or curves.is_game(workers):
        return
    rises = [
        (rise, curve)
        for curve in suspects[:_MOST_CURVES]
        if (rise := lasting_rise(curve.trace.content.points, has_ended=evidence.has_ended))
    ]
    if not rises:
        return
    rise, first = min(rises, key=lambda pair: (-pair[1].trace.size // 2, pair[0].step))
    causes = [curve.trace.worker for _, curve in rises if curve.name == first.name]
    whose = f"{first.name} of {named(causes)}" if len(workers) > 1 else "it"
    yield RunWarning(
        kind="divergence",
        headline=f"{first.name} blew up at step {rise.step:,}",
        details=[
            f"{whose} went from {rise.before:.3g} to {rise.after:.3g}, "
            f"and has stayed up for {rise.steps:,} steps"
        ],
        causes=dict.fromkeys(causes, Place()),
        place=Place(),
        step=rise.step,
    )


def lasting_rise(points: Points, *, has_ended: bool) -> Rise | None:
    """Returns the blow-up or the collapse in which the series ends, if it does."""
    points = points[:: 1 + len(points) // _MOST_POINTS]
    points = points[np.isfinite(points["value"])]
    steps, values = points["step"], points["value"].clip(max=1e300)
    # A ratio says nothing of a loss that can be negative.
    if len(values) <= _FEW_POINTS or values.min() < 0 or values[0] == 0:
        return None
    smooth = _running_median(values)
    first, best = float(values[0]), float(smooth.min())
    halfway = max(2 * best, (first + best) / 2)
    start = int(np.flatnonzero(smooth <= halfway)[-1]) + 1
    count, held = len(values) - start, int(steps[-1]) - int(steps[min(start, len(steps) - 1)])
    is_held = count >= _HELD_POINTS or (count >= _FEW_POINTS and (held >= _HELD_STEPS or has_ended))
    if not is_held or count < _HELD_SHARE * start:
        return None
    near = max(10, start // 10)
    recent, after = values[max(0, start - near) : start], values[start:]
    usual = float(np.median(recent) if start >= near else recent.max())
    first = max(first, float(np.median(values[: min(start, _SMOOTHED_POINTS)])))
    early, middle, late = (float(np.median(third)) for third in np.array_split(after, 3))
    now = min(late, float(smooth[-1]))
    lowest = float(np.quantile(after[count // 2 :], 0.1))
    if lowest <= 2 * usual or usual == 0:
        return None

    def jumped_to(level: float) -> bool:
        return bool((smooth[start : start + near] >= level).any())

    level = max(_BLOW_UP * usual, _ABOVE_FIRST * first)
    if start < near:  # The few points that came before may be low by chance.
        scatter = float(np.median(abs(np.diff(np.log(after.clip(min=1e-300))))))
        level *= 2 * math.exp(4 * min(scatter, 10))
    has_blown_up = now >= level and (jumped_to(level) or now >= _FAR_ABOVE_FIRST * first)
    if has_blown_up and not has_ended and count < max(start / 2, 100):
        has_blown_up = not _has_kept_falling(after, steps[start:])
    level = max(_COLLAPSE * usual, best + _LOST_PROGRESS * (first - best))
    learning = int((smooth <= halfway).argmax())
    has_collapsed = (
        min(now, middle) >= level
        and first >= _COLLAPSE * usual
        and jumped_to(level)
        and 0.95 * middle <= late <= 1.25 * middle
        and late >= 0.9 * min(early, first)
        and count >= max(2 * _HELD_POINTS, 3 * learning, start / 5)
    )
    if not (has_blown_up or has_collapsed):
        return None
    while start > 1 and values[start - 1] > 2 * usual:
        start -= 1
    return Rise(int(steps[start]), usual, late, abs(int(steps[-1]) - int(steps[start])))


def _has_kept_falling(values: _Values, steps: NDArray[np.int64]) -> bool:
    """Tells whether a spike was on its way down at each length at which it could have been told.

    If only its present length counted, a warning would come and go with the noise.
    """
    too_soon = int(np.count_nonzero(steps[:_HELD_POINTS] < float(steps[0]) + _HELD_STEPS))
    shortest = min(len(values), _HELD_POINTS, max(_FEW_POINTS, too_soon + 1))
    for count in range(shortest, len(values) + 1, 1 + len(values) // 128):
        _, middle, late = map(np.median, np.array_split(values[:count], 3))
        if late >= 0.8 * middle:
            return False
    return True


def _main_losses(losses: list[Curve]) -> list[Curve]:
    """Returns the whole training loss, or else its parts, or else the loss of validation."""

    def rank(curve: Curve) -> int:
        return 0 if words_of(curve.name) <= _PLAIN_WORDS else 1 + is_held_out(curve.name)

    def is_side(curve: Curve) -> bool:
        words = words_of(curve.name)
        return bool((words - {"entropy"} if "cross" in words else words) & _SIDE_WORDS)

    losses = list(filter(lambda curve: not is_side(curve), losses))
    best = min(map(rank, losses), default=0)
    return [curve for curve in losses if rank(curve) == best]


def _may_have_risen(curve: Curve) -> bool:
    """Rules most closed recordings out by their summaries, so that no point is read."""
    known = curve.summary
    if known is None or not math.isfinite(known.min + known.max):
        return True
    return known.last > 2 * known.min and known.last > known.first / 3


def _running_median(values: _Values) -> _Values:
    padded = np.pad(values, _SMOOTHED_POINTS // 2, mode="edge")
    medians: _Values = np.sort(sliding_window_view(padded, _SMOOTHED_POINTS))[
        :, _SMOOTHED_POINTS // 2
    ]
    medians[-1] = medians[-2] = medians[-3]  # The newest value alone must not decide.
    return medians

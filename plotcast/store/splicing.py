"""Joins the processes of a worker that came back into one line."""

import msgspec
import numpy as np

from plotcast.store.tracks import Snapshot


def splice(earlier: Snapshot, later: Snapshot) -> Snapshot:
    """Implicit steps go on from the earlier ones; explicit ones supersede from their step on."""
    if earlier.kind != later.kind:
        return later
    if earlier.plots or later.plots:
        old = np.array([plot.step for plot in earlier.plots], np.int64)
        new = np.array([plot.step for plot in later.plots], np.int64)
    else:
        old, new = earlier.points["step"], later.points["step"].copy()
    explicit = new[later.implicit :]
    if len(old):
        new[: later.implicit] += old[-1:] + 1
    keep = old < explicit.min() if len(explicit) else np.ones(len(old), bool)
    missing = earlier.missing + later.missing
    if earlier.plots or later.plots:
        kept = [plot for plot, stays in zip(earlier.plots, keep, strict=True) if stays]
        added = [
            plot if plot.step == step else msgspec.structs.replace(plot, step=step)
            for plot, step in zip(later.plots, new.tolist(), strict=True)
        ]
        return Snapshot(later.kind, missing, 0, plots=(*kept, *added))
    points = np.concatenate([earlier.points[keep], later.points])
    points["step"][len(points) - len(new) :] = new
    points.flags.writeable = False
    return Snapshot(later.kind, missing, 0, points=points)

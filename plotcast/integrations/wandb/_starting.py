"""Makes the Publisher for `init`."""

import os
from collections.abc import Callable
from typing import Any

from plotcast.integrations._adapting import AmendedPublisher, Mute
from plotcast.integrations.wandb import util
from plotcast.integrations.wandb._config import sweep_parameters
from plotcast.integrations.wandb._resuming import Earlier, look_back, moment
from plotcast.integrations.wandb._run import Run
from plotcast.integrations.wandb._settings import Settings
from plotcast.integrations.wandb._unkept import once
from plotcast.publisher import launchers
from plotcast.publisher.options import script_name
from plotcast.recordings.places import DEFAULT_DIRECTORY
from plotcast.store.configs import merged
from plotcast.support import environment


def start_run(settings: Settings, config: dict[str, Any], on_finish: Callable[[Run], None]) -> Run:
    name = str(settings.run_name or environment.text("run") or settings.project or script_name())
    run_id = settings.run_id or environment.text("id")
    swept = sweep_parameters(settings)
    config = merged(config, swept)
    if settings.mode == "disabled" or environment.flag("disable"):
        settings.run_name, settings.run_id = name, run_id or util.generate_id()
        return Run(Mute(), settings, config, Earlier(), on_finish, swept)
    record = environment.text("record")
    if record is None and settings.root_dir:
        record = os.path.join(settings.root_dir, DEFAULT_DIRECTORY)
    places = list(filter(None, (record or DEFAULT_DIRECTORY, environment.text("resume_from"))))
    origin = {"project": settings.project, "entity": settings.entity, "sweep": settings.sweep_id}
    amendments: dict[str, Any] = {
        "shares_names": True,
        "origin": tuple((key, str(value)) for key, value in origin.items() if value),
    }
    if settings.resume_from:
        run_id, step = moment(settings.resume_from)
        earlier = look_back("must", run_id, name, places, until=step)
        amendments["purge_step"] = step + 1
    elif settings.fork_from:
        once.warn("fork", "a run with fork_from= starts at that step, without the earlier values")
        earlier = Earlier(next_step=moment(settings.fork_from)[1] + 1)
    else:
        earlier = look_back(settings.resume, run_id and str(run_id), name, places)
        amendments["replaces_nothing"] = earlier.id is not None
    # Each `init` is a new run. But the ranks of a job share one, whose id plotcast derives.
    run_id = earlier.id or run_id or (None if launchers.world_size() > 1 else util.generate_id())
    settings.run_id = run_id and str(run_id)
    settings.run_name = name if settings.run_name else earlier.name or name
    grouping = {"group": settings.run_group, "job_type": settings.run_job_type}
    grouping = {key: value for key, value in grouping.items() if value}
    publisher = AmendedPublisher(
        settings.run_name,
        amendments,
        id=settings.run_id,
        config=config | ({"wandb_run": grouping} if grouping else {}),
        tags=settings.run_tags,
        record=record,
    )
    before = {key: value for key, value in earlier.config.items() if key != "wandb_run"}
    return Run(publisher, settings, before | config, earlier, on_finish, swept)

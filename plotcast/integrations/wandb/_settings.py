"""W&B's settings, from `init`'s arguments, its `settings=` and the WANDB_* variables."""

import os
from typing import Any

from plotcast.integrations.wandb.errors import UsageError

_VARIABLES = {
    **{name: f"WANDB_{name.upper()}" for name in ("project", "entity", "mode", "resume")},
    "run_id": "WANDB_RUN_ID",
    "run_name": "WANDB_NAME",
    "run_group": "WANDB_RUN_GROUP",
    "run_job_type": "WANDB_JOB_TYPE",
    "run_notes": "WANDB_NOTES",
    "run_tags": "WANDB_TAGS",
    "root_dir": "WANDB_DIR",
    **{name: f"WANDB_{name.upper()}" for name in ("sweep_id", "sweep_param_path", "config_paths")},
}
_MODES = (None, "online", "offline", "disabled", "shared", "dryrun", "run")


class Settings:
    """It takes any of W&B's settings. Those about its servers and its console have no effect."""

    def __init__(self, **settings: Any) -> None:
        vars(self).update(settings)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return None

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value


def resolve_settings(given: Any, **arguments: Any) -> Settings:
    found: dict[str, Any] = {key: os.environ.get(name) or None for key, name in _VARIABLES.items()}
    found["run_tags"] = found["run_tags"] and list(filter(None, found["run_tags"].split(",")))
    if os.environ.get("WANDB_DISABLED", "").lower() in ("true", "1"):
        found["mode"] = "disabled"
    for more in (given if isinstance(given, dict) else vars(given or Settings()), arguments):
        found |= {key: value for key, value in more.items() if value not in (None, "")}
    if found["sweep_id"]:  # the agent has chosen these, or all its trials would be one run
        chosen = {key: os.environ.get(_VARIABLES[key]) for key in ("project", "entity", "run_id")}
        found |= {key: value for key, value in chosen.items() if value}
    if found["mode"] not in _MODES:
        raise UsageError(f"mode= is 'online', 'offline' or 'disabled', not {found['mode']!r}")
    return Settings(**found)

"""`run.config`, and the files from which W&B fills it."""

import os
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import Any

from plotcast.inputs.configs import fields_of
from plotcast.integrations.wandb._settings import Settings
from plotcast.integrations.wandb._unkept import once
from plotcast.integrations.wandb.errors import UsageError


class Config(dict[str, Any]):
    """A run's settings as they were given. Only the published copy has its secrets masked."""

    def __init__(
        self,
        values: Mapping[str, Any],
        publish: Callable[[Any], None] = lambda _: None,
        locked: Collection[str] = (),
    ) -> None:
        """`locked` are the keys that a sweep has set. As in W&B, the script cannot change them."""
        super().__init__(values)
        vars(self).update(_publish=publish, _locked=locked)

    def update(self, d: Any = None, allow_val_change: Any = None, **more: Any) -> None:  # type: ignore[override]
        values = settings_of(d) | more
        for key in (key for key in self._locked if key in values):
            del values[key]
            once.warn(("locked", key), f"the config's {key!r} stays as the sweep has set it")
        super().update(values)
        self._publish(values)

    def setdefaults(self, d: Any) -> None:
        self.update({key: value for key, value in settings_of(d).items() if key not in self})

    def as_dict(self) -> dict[str, Any]:
        return dict(self)

    _as_dict = as_dict

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    __setattr__ = __setitem__

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(f"the config has no {key!r}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Config, (dict(self),)


def file_defaults(settings: Settings) -> dict[str, Any]:
    """Returns what W&B reads from files before it looks at `config=`."""
    found = ["config-defaults.yaml"] if os.path.exists("config-defaults.yaml") else []
    named = settings.config_paths or ()
    paths = [*found, *(named.split(",") if isinstance(named, str) else named)]
    return {key: value for path in paths for key, value in _read_named(path).items()}


def sweep_parameters(settings: Settings) -> dict[str, Any]:
    """Returns the settings of this trial, which `wandb agent` has written to a file."""
    return _read_named(settings.sweep_param_path) if settings.sweep_param_path else {}


def _read_named(path: str) -> dict[str, Any]:
    try:
        return settings_of(path)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the config file {path}: {error}") from None


def settings_of(given: Any) -> dict[str, Any]:
    """Returns the settings in anything that W&B takes as `config=`, such as a file's path."""
    if isinstance(given, str | os.PathLike):
        with open(given, "rb") as file:
            read = import_module("plotcast.importers.descriptions").read_yaml(file.read()) or {}
        read.pop("wandb_version", None)
        # W&B's own files have each setting under `value`.
        return {
            k: v["value"] if isinstance(v, dict) and "value" in v else v for k, v in read.items()
        }
    if (fields := {} if given is None else fields_of(given)) is not None:
        return dict(fields)
    for method in ("flag_values_dict", "to_dict"):  # of absl and of ml_collections
        if callable(getattr(given, method, None)):
            return dict(getattr(given, method)())
    if not hasattr(given, "__dict__"):
        raise UsageError(f"config= takes a dict or an object, not {type(given).__name__}")
    return {key: value for key, value in vars(given).items() if not key.startswith("__")}

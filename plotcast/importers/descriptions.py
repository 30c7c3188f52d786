"""A run's config, summary and outcome, from the files beside its values."""

import ast
import json
import os
import pickle
import zipfile
from collections.abc import Callable
from typing import Any

import msgspec

from plotcast.importers.logs import Log, LogFile
from plotcast.inputs.configs import to_config, to_summary, within_limit
from plotcast.inputs.secrets import masked_text
from plotcast.limits import MIB
from plotcast.store.attributes import Ending
from plotcast.store.configs import Config, merged

_LARGEST_FILE = 4 * MIB
_MLFLOW_OUTCOMES = {3: "finished", 4: "failed", 5: "interrupted"}


class Description(msgspec.Struct):
    config: Config = {}
    summary: Config = {}
    ending: Ending | None = None


def describe(log: Log, note: Callable[[str], None]) -> Description:
    found = Description()
    for file in log.descriptions:
        name = os.path.relpath(file.path, log.directory)
        try:
            if file.size > _LARGEST_FILE:
                raise ValueError(f"it has over {_LARGEST_FILE:,} bytes")
            part = _read(log, file, name)
            found.config = within_limit(merged(found.config, to_config(part.config)), "config")
            found.summary = within_limit(found.summary | to_summary(part.summary), "summary")
            found.ending = part.ending or found.ending
        except Exception as error:  # noqa: BLE001 (the readers of YAML and pickles raise anything)
            cause = masked_text(" ".join(str(error).split()))[:200]
            note(f"lacks the settings in {name}, which cannot be read ({cause}); mend that file")
    return found


def read_yaml(data: bytes) -> Any:
    """A Python object's tag is passed over, so no code runs, and its fields are kept."""
    import yaml  # slow to import

    class Loader(yaml.SafeLoader):
        pass

    def untagged(loader: Loader, _: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return loader.construct_mapping(node, deep=True)
        if isinstance(node, yaml.SequenceNode):
            return loader.construct_sequence(node, deep=True)
        return node.value or node.tag.rpartition(":")[2]

    Loader.add_multi_constructor("", untagged)
    return yaml.load(data, Loader)


def _read(log: Log, file: LogFile, name: str) -> Description:
    if log.tool == "mlflow" and file.series:
        return Description({file.series: _typed(file.read().decode())})
    if log.tool == "mlflow":
        outcome = _MLFLOW_OUTCOMES.get(read_yaml(file.read()).get("status"))
        return Description(ending=Ending(outcome=outcome) if outcome else None)
    if name == "error.txt":
        lines = file.read().decode(errors="replace").strip().splitlines()
        return Description(ending=Ending(outcome="failed", text=masked_text("".join(lines[-1:]))))
    if name == "metrics.json":
        latest = _mapping(json.loads(file.read()))
        return Description(summary={key: each for key, each in latest.items() if key != "step"})
    if name.endswith(".bin"):
        return Description(_training_arguments(file))
    if name.endswith(".py"):
        return Description(_assignments(file.read()))
    read: Callable[[bytes], Any] = json.loads if name.lower().endswith(".json") else read_yaml
    return Description(_mapping(read(file.read())))


def _mapping(value: Any) -> Config:
    if not isinstance(value, dict | None):
        raise ValueError("it does not hold names and values")
    return value or {}


def _typed(text: str) -> Any:
    """MLflow keeps each parameter as text. It is a number only if it reads the same as one."""
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, MemoryError, RecursionError, TypeError):
        return text
    return value if str(value) == text else text


def _assignments(source: bytes) -> Config:
    """Of mmengine's config.py, which is parsed and never run."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict" and not node.args:
            return {each.arg: value(each.value) for each in node.keywords}
        if isinstance(node, ast.List | ast.Tuple):
            return [value(each) for each in node.elts]
        try:
            return ast.literal_eval(node)
        except ValueError:
            return ast.unparse(node)

    assignments = (each for each in ast.parse(source).body if isinstance(each, ast.Assign))
    return {ast.unparse(each.targets[0]): value(each.value) for each in assignments}


class _Inert:
    """Stands in for every class and function that a pickle names, so that none is run."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _Inert


def _training_arguments(file: LogFile) -> Config:
    with zipfile.ZipFile(file.path) as archive:
        (member,) = (each for each in archive.infolist() if each.filename.endswith("/data.pkl"))
        if member.file_size > _LARGEST_FILE:
            raise ValueError(f"it has over {_LARGEST_FILE:,} bytes")
        with archive.open(member) as stream:
            fields = _InertUnpickler(stream).load().state
    # An enum has its value as the one argument. The other objects are the Trainer's own state.
    fields = {
        name: value.arguments[0] if isinstance(value, _Inert) and value.arguments[:1] else value
        for name, value in fields.items()
        if not name.startswith("_")
    }
    return {name: value for name, value in fields.items() if not isinstance(value, _Inert)}

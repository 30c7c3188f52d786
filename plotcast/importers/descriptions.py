"""Reads a run's config, summary and outcome from the files beside its values.

These include YAML, Python source and pickles, and none of them is ever run.
"""

import ast
import json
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
_MLFLOW_OUTCOMES = {"FINISHED": "finished", "FAILED": "failed", "KILLED": "interrupted"}
_MLFLOW_STATUSES = {3: "FINISHED", 4: "FAILED", 5: "KILLED"}  # Its folders hold numbers.


class RunDescription(msgspec.Struct):
    config: Config = {}
    summary: Config = {}
    ending: Ending | None = None


def describe(log: Log, note: Callable[[str], None]) -> RunDescription:
    """Merges all of the log's description files. One that cannot be read is reported to `note`."""
    found = RunDescription()
    for file in log.descriptions:
        name = log.name_of(file)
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
    """Parses YAML without running code: a Python object loses its tag, and keeps its fields."""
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


def _read(log: Log, file: LogFile, name: str) -> RunDescription:
    if log.tool == "mlflow" and file.series:
        return RunDescription({file.series: mlflow_value(file.read().decode())})
    if log.tool == "mlflow":
        status = _MLFLOW_STATUSES.get(read_yaml(file.read()).get("status"), "")
        return RunDescription(ending=mlflow_ending(status))
    if name == "error.txt":
        lines = file.read().decode(errors="replace").strip().splitlines()
        return RunDescription(
            ending=Ending(outcome="failed", text=masked_text("".join(lines[-1:])))
        )
    if name == "metrics.json":
        latest = _mapping(json.loads(file.read()))
        return RunDescription(
            summary={key: value for key, value in latest.items() if key != "step"}
        )
    if name.endswith(".bin"):
        return RunDescription(_training_arguments(file))
    if name.endswith(".py"):
        return RunDescription(_assignments(file.read()))
    read: Callable[[bytes], Any] = json.loads if name.lower().endswith(".json") else read_yaml
    return RunDescription(_mapping(read(file.read())))


def _mapping(value: Any) -> Config:
    if not isinstance(value, dict | None):
        raise ValueError("it does not hold names and values")
    return value or {}


def mlflow_ending(status: str) -> Ending | None:
    return Ending(outcome=_MLFLOW_OUTCOMES[status]) if status in _MLFLOW_OUTCOMES else None


def mlflow_value(text: str) -> Any:
    """Restores the type of an MLflow parameter, if the value then prints as the stored text."""
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, MemoryError, RecursionError, TypeError):
        return text
    return value if str(value) == text else text


def _assignments(source: bytes) -> Config:
    """Returns the settings in mmengine's config.py, which is parsed and never run."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict" and not node.args:
            return {keyword.arg: value(keyword.value) for keyword in node.keywords}
        if isinstance(node, ast.List | ast.Tuple):
            return [value(element) for element in node.elts]
        try:
            return ast.literal_eval(node)
        except ValueError:
            return ast.unparse(node)

    assignments = (
        statement for statement in ast.parse(source).body if isinstance(statement, ast.Assign)
    )
    return {ast.unparse(statement.targets[0]): value(statement.value) for statement in assignments}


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
    """Returns the plain fields of the TrainingArguments that Hugging Face's Trainer has pickled."""
    with zipfile.ZipFile(file.path) as archive:
        (member,) = (info for info in archive.infolist() if info.filename.endswith("/data.pkl"))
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

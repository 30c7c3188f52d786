"""Prints the public names, parameters, flags and variables of the plotcast that is installed."""

import ast
import inspect
import json
import re
from importlib import metadata
from pathlib import Path

import plotcast
from plotcast.cli.main import main
from plotcast.integrations.tensorboard import SummaryWriter

PACKAGE = Path(plotcast.__file__).parent
surface = {}


def add_function(name, function):
    place = 0
    # What a call may pass is decided by the outermost wrapper.
    for parameter in inspect.signature(function, follow_wrapped=False).parameters.values():
        is_positional = parameter.kind <= parameter.VAR_POSITIONAL
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        default = "required" if parameter.default is parameter.empty else repr(parameter.default)
        surface[f"{name}({parameter.name})"] = {
            "place": place if is_positional else None,
            "default": "any number" if is_variadic else default,
        }
        place += is_positional


def add(name, value):
    surface[name] = {}
    if inspect.isclass(value) and issubclass(value, Exception):
        surface.update({f"{name} is a {base.__name__}": {} for base in value.__mro__})
    elif inspect.isclass(value):
        add_function(name, value)
        for member, each in inspect.getmembers(value):
            if member[0] != "_" or member in ("__enter__", "__exit__", "__iter__"):
                add(f"{name}.{member}", each)
    elif inspect.isfunction(value):
        add_function(name, value)


def add_adapter(module):
    """From its source, since it cannot be imported without its framework."""
    tree = ast.parse((PACKAGE / "integrations" / f"{module}.py").read_text())
    for kind in (each for each in tree.body if isinstance(each, ast.ClassDef)):
        for method in (each for each in kind.body if isinstance(each, ast.FunctionDef)):
            if method.name == "__init__" or method.name[0] != "_":
                method.decorator_list, method.body, method.returns = [], [ast.Pass()], None
                for argument in (each for each in ast.walk(method) if isinstance(each, ast.arg)):
                    argument.annotation = None
                names = {}
                exec(ast.unparse(method), names)
                add(f"{module}.{kind.name}.{method.name}", names[method.name])


for exported in plotcast.__all__:
    add(exported, getattr(plotcast, exported))
add("SummaryWriter", SummaryWriter)
for adapter in ("keras", "lightning", "transformers"):
    add_adapter(adapter)

for command in main.commands.values():
    surface[f"plotcast {command.name}"] = {}
    for option in (each for each in command.params if not getattr(each, "hidden", False)):
        for flag in option.opts:
            surface[f"plotcast {command.name} {flag}"] = {
                "default": "required" if option.required else "optional",
                "is_flag": getattr(option, "is_flag", False),
                "repeats": option.multiple or option.nargs == -1,
                "variable": option.envvar,
            }

sources = (path for folder in PACKAGE.iterdir() for path in (folder, *folder.rglob("*.py")))
for text in (path.read_text("utf-8") for path in sources if path.suffix == ".py"):
    for variable in re.findall(r'environment\.(?:text|flag)\(\s*"(\w+)"', text):
        surface[f"PLOTCAST_{variable.upper()}"] = {}

distribution = metadata.distribution("plotcast")
for entry in distribution.entry_points:
    surface[f"{entry.group}: {entry.name}"] = {}
for extra in distribution.metadata.get_all("Provides-Extra"):
    surface[f"extra {extra}"] = {}

print(json.dumps(surface))

"""What is public is permanent, so each name and flag must be in the docs; and links must lead."""

import inspect
import re

import pytest

import plotcast
from plotcast.cli.main import main
from tests.compatibility.conftest import TODAY
from tests.support import ROOT

PAGES = {
    page: page.read_text("utf-8")
    for pattern in ("*.md", "docs/*.md", "scripts/*/*.md")
    for page in ROOT.glob(pattern)
}
CODE = " ".join(re.findall(r"```.*?```|`[^`]+`", "\n".join(PAGES.values()), re.DOTALL))


def is_documented(word):
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", CODE)


@pytest.mark.parametrize("name", plotcast.__all__)
def test_each_public_name_and_argument_is_documented(name):
    exported = getattr(plotcast, name)
    members = {}
    if inspect.isclass(exported) and not issubclass(exported, Exception):
        members = {n: m for n, m in inspect.getmembers(exported) if n == "__init__" or n[0] != "_"}
    functions = [each for each in (exported, *members.values()) if inspect.isfunction(each)]
    words = {name, *members, *(p for f in functions for p in inspect.signature(f).parameters)}
    internal = {"self", "__init__", "catalog"}
    assert [word for word in words - internal if not is_documented(word)] == []


def test_each_command_and_flag_is_documented():
    options = [p for each in main.commands.values() for p in each.params if p.opts[0][0] == "-"]
    words = {*main.commands, *(each.opts[0] for each in options)}
    assert [word for word in words if not is_documented(word)] == []


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / path).resolve() if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target.read_text("utf-8")), f"{path}#{anchor}"


def test_each_variable_is_documented():
    variables = [name for name in TODAY.answer("surface") if name.startswith("PLOTCAST_")]
    assert len(variables) > 20
    assert [name for name in variables if not is_documented(name)] == []


def test_the_map_has_every_package_and_each_file_that_it_names_exists():
    text = PAGES[ROOT / "docs" / "architecture.md"]
    packages = [path.parent for path in ROOT.glob("plotcast/*/__init__.py")]
    assert [
        each.name for each in packages if f"| `{each.name}/`" not in text.replace(",", " |")
    ] == []
    paths = re.findall(r"`((?:plotcast|publisher|viewer|transport|tests|examples)/[\w./]*)`", text)
    assert len(paths) > 15
    assert [path for path in paths if not (ROOT / path).exists()] == []

"""Prints how the installed plotcast parses each expression in a JSON file; null for a mistake."""

import json
import sys
from pathlib import Path

import plotcast
from plotcast.analysis.expressions import parser
from plotcast.sources.archive import Archive

cases = json.loads(Path(sys.argv[1]).read_text())
with plotcast.Publisher("names", record=sys.argv[2], config=cases["config"]) as publisher:
    publisher.scalars(dict.fromkeys(cases["names"], 1.0))
archive = Archive([sys.argv[2]])
known = parser.Vocabulary(archive.runs, archive.kinds)


def plain(node):
    """Turns a tree into lists, in which a number keeps its type."""
    kind = type(node).__name__
    if kind == "Field":
        return [kind, node.name]
    if isinstance(node, list | tuple):
        return list(map(plain, node))
    if hasattr(node, "__struct_fields__"):
        fields = [plain(getattr(node, field)) for field in node.__struct_fields__]
        return fields if kind in ("Column", "SortKey") else [kind, *fields]
    return repr(node)


def parsed(parse, *arguments, **options):
    try:
        return plain(parse(*arguments, **options))
    except ValueError:
        return None


answers = [
    parsed(parse, text, "", vocabulary, **options)
    for parse, texts, options in (
        (parser.parse_condition, cases["conditions"], {"has_baseline": True}),
        (parser.parse_columns, cases["columns"], {}),
    )
    for text in texts
    for vocabulary in (None, known)
]
print(json.dumps(answers))

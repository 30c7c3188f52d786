"""Markdown as a tree of a few harmless elements, from which every front shows it.

The tree is all that leaves this module. So HTML in the source stays text, an image is never
loaded, and a link leads only to the web or to mail.
"""

import functools
import html
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len

from plotcast.viewer.drawing.wrapping import wrapped

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

LONGEST = 100_000  # characters; a longer text is shown as it is
_LINK = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
_BLOCKS = ("p", "pre", "blockquote", "ul", "ol", "table", "hr", *(f"h{n}" for n in range(1, 7)))
_NARROWEST = 4


class Node(NamedTuple):
    tag: str
    children: "list[Node | str]"
    value: str = ""
    """A link's address, a list's first number, or a cell's alignment."""


class TextLine(NamedTuple):
    text: str
    is_heading: bool = False


def parse(source: str) -> "list[Node | str]":
    if len(source) > LONGEST:
        return [Node("pre", [source])]
    return _tree(_parser().parse(source))


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # Most viewers never need it, and start sooner without.

    return MarkdownIt("js-default")


def _tree(tokens: "Sequence[Token]") -> "list[Node | str]":
    open_nodes = [Node("", [])]
    for token in tokens:
        siblings = open_nodes[-1].children
        if token.nesting > 0:
            value = token.attrs.get("href", token.attrs.get("start", token.attrs.get("style", "")))
            open_nodes.append(Node(token.tag, [], str(value).removeprefix("text-align:")))
        elif token.nesting < 0:
            node = open_nodes.pop()
            open_nodes[-1].children.extend(_link(node) if node.tag == "a" else [node])
        elif token.type == "inline":
            siblings += _tree(token.children or ())
        elif token.type == "image":
            siblings.append(f"[image: {token.content}] ({str(token.attrs['src'])[:200]})")
        elif token.type in ("fence", "code_block"):
            siblings.append(Node("pre", [token.content.rstrip("\n")]))
        elif token.type == "code_inline":
            siblings.append(Node("code", [token.content]))
        elif token.tag in ("br", "hr"):  # a line break in a sample is worth keeping
            siblings.append(Node(token.tag, []))
        else:
            siblings.append(token.content)
    return open_nodes[0].children


def _link(node: Node) -> "list[Node | str]":
    return [node] if _LINK.match(node.value) else [*node.children, f" ({node.value})"]


def to_html(nodes: "Sequence[Node | str]") -> str:
    return "".join(html.escape(node) if isinstance(node, str) else _element(node) for node in nodes)


def _element(node: Node) -> str:
    name = {"a": 'rel="noopener noreferrer" href', "ol": "start"}.get(node.tag, "align")
    start = f'<{node.tag} {name}="{html.escape(node.value)}">' if node.value else f"<{node.tag}>"
    return start if node.tag in ("br", "hr") else f"{start}{to_html(node.children)}</{node.tag}>"


@functools.lru_cache(maxsize=256)
def to_lines(source: str, width: int) -> list[TextLine]:
    """Lays out the Markdown in lines of at most `width` characters, for a fixed-width face."""
    return list(_blocks(parse(source), width))


def _blocks(nodes: "Sequence[Node | str]", width: int) -> Iterator[TextLine]:
    width = max(width, _NARROWEST)
    for node in nodes:
        if isinstance(node, str) or node.tag not in _BLOCKS:
            yield from map(TextLine, wrapped(_text([node]), width))
        elif node.tag in ("ul", "ol"):
            for number, item in enumerate(_elements(node), int(node.value or 1)):
                mark = "• " if node.tag == "ul" else f"{number}. "
                yield from _indented(item, mark, " " * len(mark), width)
        elif node.tag == "blockquote":
            yield from _indented(node, "│ ", "│ ", width)
        elif node.tag == "table":
            yield from _table(node, width)
        elif node.tag == "pre":
            yield from (TextLine(f"  {line}") for line in wrapped(_text(node.children), width - 2))
        else:
            text = "─" * width if node.tag == "hr" else _text(node.children)
            yield from (TextLine(line, node.tag[1:].isdecimal()) for line in wrapped(text, width))


def _indented(node: Node, first: str, later: str, width: int) -> Iterator[TextLine]:
    for number, line in enumerate(
        list(_blocks(node.children, width - len(first))) or [TextLine("")]
    ):
        yield line._replace(text=(later if number else first) + line.text)


def _table(table: Node, width: int) -> Iterator[TextLine]:
    rows = [list(_elements(row)) for part in _elements(table) for row in _elements(part)]
    texts = [[_text(cell.children) for cell in row] for row in rows]
    widths = [max(1, *map(cell_len, column)) for column in zip(*texts, strict=True)]
    most = max(widths)
    while most > _NARROWEST and sum(min(wanted, most) + 2 for wanted in widths) - 2 > width:
        most = min(most - 1, width)
    widths = [min(wanted, most) for wanted in widths]
    for number, row in enumerate(texts):
        cells = list(map(wrapped, row, widths))
        for depth in range(max(map(len, cells))):
            parts = []
            for lines, room, heading in zip(cells, widths, rows[0], strict=True):
                text = lines[depth] if depth < len(lines) else ""
                padding = " " * (room - cell_len(text))
                parts.append(padding + text if heading.value == "right" else text + padding)
            yield TextLine("  ".join(parts).rstrip())
        if number == 0:
            yield TextLine("  ".join("─" * room for room in widths))


def _elements(node: Node) -> Iterator[Node]:
    return (child for child in node.children if not isinstance(child, str))


def _text(nodes: "Sequence[Node | str]") -> str:
    return "".join(
        node if isinstance(node, str) else "\n" if node.tag == "br" else _text(node.children)
        for node in nodes
    )

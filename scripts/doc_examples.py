"""The code blocks of the docs, for the tests that run them and the pictures that show them."""

import re
from pathlib import Path
from typing import NamedTuple


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file(self) -> str | None:
        """A block that begins like `# train.py` is a file for the reader to save."""
        named = re.match(r"# (\w+\.\w+)\n", self.text)
        return named[1] if named else None

    @property
    def commands(self) -> list[str]:
        return [line for line in self.text.replace("\\\n", "").splitlines() if line.strip()]


def blocks_of(page: Path) -> list[Block]:
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [Block(*parts) for parts in found]


def patched(source: str, diff: str) -> str:
    """The hunks have no line numbers, so each must fit in exactly one place."""
    for hunk in diff.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        if source.count(old) != 1:
            raise ValueError(f"this does not stand exactly once in the file: {old!r}")
        source = source.replace(old, new)
    return source

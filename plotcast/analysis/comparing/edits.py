"""How a job's code was edited from one run to another."""

import ast
import difflib
import io
import warnings
from collections import Counter
from functools import cached_property

from plotcast.store.code import Code


class FileEdit:
    """The two texts of one module. A text is None if that run did not import it."""

    def __init__(self, path: str, before: str | None, after: str | None) -> None:
        self.path, self.is_new, self.is_gone = path, before is None, after is None
        self._before, self._after = _lines(before), _lines(after)
        matcher = difflib.SequenceMatcher(None, self._before, self._after)
        self._blocks = matcher.get_opcodes()
        changes = [block for block in self._blocks if block[0] != "equal"]
        self.removed = [n + 1 for _, start, end, _, _ in changes for n in range(start, end)]
        self.added = [n + 1 for _, _, _, start, end in changes for n in range(start, end)]

    @property
    def unified(self) -> str:
        """The edit as `git apply` and `patch -p1` take it."""
        names = (
            "/dev/null" if self.is_new else f"a/{self.path}",
            "/dev/null" if self.is_gone else f"b/{self.path}",
        )
        lines = difflib.unified_diff(self._before, self._after, *names)
        unended = "\n\\ No newline at end of file\n"
        return "".join(line if line.endswith("\n") else line + unended for line in lines)

    @cached_property
    def functions(self) -> list[str]:
        """The innermost functions that have an added or a removed line, unless it only moved."""
        added = [n for n in self.added if n not in self._relocated.values()]
        removed = [n for n in self.removed if n not in self._relocated]
        found = [*_functions_at(self._after, added), *_functions_at(self._before, removed)]
        return list(dict.fromkeys(found))

    def line_after(self, line: int) -> int | None:
        """Returns where a line went. One that was rewritten in its place is still that line."""
        if line in self._relocated:
            return self._relocated[line]
        for _, start, end, new_start, new_end in self._blocks:
            if start < line <= end and end - start == new_end - new_start:
                return new_start + line - start
        return None

    def has_written(self, line: int) -> bool:
        """Tells whether that line of the later text is new or changed."""
        return line in self.added and line not in self._relocated.values()

    @cached_property
    def _relocated(self) -> dict[int, int]:
        """The lines that were taken out in one place and put in at one other, or only indented."""
        gone = _unique({n: self._before[n - 1].strip() for n in self.removed})
        come = _unique({n: self._after[n - 1].strip() for n in self.added})
        return {line: come[text] for text, line in gone.items() if text in come}


class Edits:
    def __init__(self, before: Code, after: Code) -> None:
        self._before, self._after = before, after
        self.unknown = before.left_out | after.left_out
        """The modules of which one text is missing, each with the reason."""
        paths = (before.texts.keys() | after.texts.keys()) - self.unknown.keys()
        texts = ((path, before.texts.get(path), after.texts.get(path)) for path in sorted(paths))
        self.files = {path: FileEdit(path, old, new) for path, old, new in texts if old != new}
        self._file_after = {path: file for file, path in after.paths.items()}

    def moved(self, file: str, line: int) -> tuple[str, int] | None:
        """Returns the file and line in the later run's stacks for those of the earlier."""
        if (path := self._before.path_of(file)) is None:
            return file, line
        new_line = self.files[path].line_after(line) if path in self.files else line
        new_file = self._file_after.get(path)
        return None if new_file is None or new_line is None else (new_file, new_line)

    def touch(self, file: str, line: int, function: str) -> str | None:
        """Returns what the edit changed at a place of the later run: "line", "function" or "none".

        It is None if that is not known.
        """
        if (path := self._after.path_of(file)) is None or path in self.unknown:
            return None
        if (edit := self.files.get(path)) is None:
            return "none"
        if edit.has_written(line):
            return "line"
        return "function" if function.rpartition(".")[2] in edit.functions else "none"


def _lines(text: str | None) -> list[str]:
    return io.StringIO(text or "").readlines()  # `splitlines` would also split at a form feed.


def _unique(texts: dict[int, str]) -> dict[str, int]:
    counts = Counter(texts.values())
    return {text: line for line, text in texts.items() if text and counts[text] == 1}


def _functions_at(lines: list[str], numbers: list[int]) -> list[str]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as that of an unknown escape in a string
            tree = ast.parse("".join(lines) if numbers else "")
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # It may be a newer Python's.
        return []
    owners: dict[int, str] = {}
    for node in ast.walk(tree):  # It gives a function before those inside it.
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min(part.lineno for part in (node, *node.decorator_list))
            owners |= dict.fromkeys(range(first, (node.end_lineno or first) + 1), node.name)
    return [owners[n] for n in numbers if n in owners and lines[n - 1].strip()]

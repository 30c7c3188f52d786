"""Whatever a release parses, today's parser takes for the same tree."""

import json
import random
from pathlib import Path

import pytest

from tests.compatibility.conftest import TODAY

# Many of these look like arithmetic, and must stay names.
NAMES = ["loss", "val/loss", "a - b", "a + b", "a", "b", "exp", "log", "abs(x)", "-a", "2", "3d/x"]
NAMES += ["top-1", "a * 2", "a / b", "step", "duration", "config", "config.lr", "last", "sqrt 2"]
KEYS = ["lr", "a-b", "a*b", "opt.name", "exp", "-", "x y", "1"]
NUMBERS = ["1", "-1", "+2", "−.5", "1e-3", "1_000", "0.9", "2.", "12345678901234567890", "-0"]
NOISE = [
    *"()-+*/,.#\"' ",
    " - ",
    " * ",
    " + ",
    " / ",
    "exp",
    "exp(",
    "log",
    "not ",
    "1",
    "baseline",
]
COUNT = 6000


class Writer(random.Random):
    def blank(self):
        return self.choice(["", " ", " ", "  ", "\t"])

    def name(self, names):
        return self.choice(["{}", "{}", '"{}"', "'{}'"]).format(self.choice(names))

    def value(self):
        function = self.choice(["last", "first", "min", "MAX", "mean", "count", "summary"])
        measure = f"{function}{self.blank()}({self.name([*NAMES, '*', 'val/*'])})"
        field = self.choice(["workers", "name", "id", "outcome", "started", "tags", "note"])
        return self.choice([measure, measure, measure, f"config.{self.name(KEYS)}", field])

    def right_side(self):
        number = self.choice(NUMBERS)
        factor, offset = (f"{self.blank()}{self.choice(s)}{self.blank()}" for s in ("*×", "-−+"))
        baseline = self.choice(["", factor + number]) + self.choice(["", offset + number])
        texts = ["true", "None", '"finished"', "'1 + 1'", f"baseline{baseline}"]
        return self.choice([number, number, self.value(), self.choice(texts), texts[-1]])

    def condition(self, depth=0):
        form = self.randrange(8 if depth < 3 else 4)
        if form < 3:
            operator = self.choice(["<", "<=", "==", "=", "!=", ">=", ">", "≥", "≠"])
            return self.blank().join([self.value(), operator, self.right_side()])
        if form == 3:
            call = f"{self.choice(['finite', 'falls', 'tag'])}({self.name(NAMES)})"
            return self.choice(["finished", "healthy", call])
        inner = self.condition(depth + 1)
        if form < 7:
            return f"not {inner}" if form == 4 else f"({self.blank()}{inner})"
        return f"{inner}{self.blank()}{self.choice(['and', 'or'])} {self.condition(depth + 1)}"

    def columns(self):
        def column():
            value = self.choice([self.value(), self.choice(NAMES), self.choice(KEYS)])
            return self.choice(["", "", "-", "- ", "+", "−"]) + value + self.blank()

        return ",".join(column() for _ in range(self.randint(1, 3)))

    def mutated(self, text):
        for _ in range(self.choice([0, 0, 1, 2])):
            at = self.randint(0, len(text))
            text = text[:at] + self.choice([*NOISE, ""]) + text[at + self.randrange(2) :]
        return text


@pytest.mark.slow
def test_every_expression_of_a_release_keeps_its_meaning(release):
    if release.is_first:
        pytest.skip("it has an older parser, with other trees")
    writer = Writer(29)
    conditions = [writer.mutated(writer.condition()) for _ in range(COUNT)]
    columns = [writer.mutated(writer.columns()) for _ in range(COUNT)]
    cases = {"conditions": conditions, "columns": columns, "names": NAMES}
    Path("cases").write_text(json.dumps(cases | {"config": dict.fromkeys(KEYS, 1)}))
    old = release.answer("expressions", "cases", "old")
    new = TODAY.answer("expressions", "cases", "new")
    texts = [text for text in conditions + columns for _ in range(2)]
    parsed = [row for row in zip(texts, old, new, strict=True) if row[1] is not None]
    assert len(parsed) > COUNT
    assert [row for row in parsed if row[1] != row[2]] == []

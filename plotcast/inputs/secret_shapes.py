"""Finds the secrets that a text itself gives away: by their shape, or by the name before them.

The text may be megabytes of output, so the time must be linear. Every repetition that can fail
after a long stretch therefore has an upper bound. A pattern is compiled only once a text has its
landmark, since compiling all of them would slow the start of every job.
"""

import re
from collections.abc import Iterator

from plotcast.inputs.secret_names import (
    STEMS,
    Suspicion,
    has_stem,
    is_secret,
    looks_random,
    suspicion_of,
)

Span = tuple[int, int]

# The prefixes that services give their tokens, each with what follows it.
_TOKENS = {
    "hf_": r"(?![0-9a-f]{32}(?:[0-9a-f]{8})?\b)[A-Za-z0-9]{30,}",  # not a name with a hash
    "api_org_": r"[A-Za-z0-9]{30,}",
    "wandb_v1_": r"\w{40,}",
    **dict.fromkeys(("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "npm_"), r"[A-Za-z0-9]{30,}"),
    "github_pat_": r"\w{40,}",
    **dict.fromkeys(("glpat-", "dckr_pat_", "pypi-AgE"), r"[\w-]{20,}"),
    **dict.fromkeys(("sk-", "nvapi-"), r"(?=[\w-]{0,100}?[A-Za-z0-9]{20})[\w-]{20,}"),
    **dict.fromkeys(("sk_live_", "rk_live_"), r"[A-Za-z0-9]{20,}"),
    **dict.fromkeys(("gsk_", "xai-"), r"[A-Za-z0-9]{48,}"),
    "xox": r"[abeprs]-\d[\w-]{10,}",
    **dict.fromkeys(("AKIA", "ASIA"), r"[A-Z0-9]{16}\b"),
    "AIza": r"[\w-]{35}",
    "ya29.": r"[\w.-]{30,}",
    "dapi": r"[0-9a-f]{32}\b",
    "eyJ": r"[\w-]{8,300}\.eyJ[\w-]{8,}(?:\.[\w-]*)?",  # a JSON web token
}
_SCHEMES = "(?:Bearer|Token|Basic|Key|Api-?Key|Bot|OAuth|Negotiate)"
_SIGNATURE = r"(?:[?&]|&amp;|%26|%3F)(?i:(?:X-Amz-|X-Goog-)?Signature|sig)(?:=|%3D)([\w%+/=~-]{8,})"
# Each landmark has a pattern whose one group is the secret.
_PLACES = (
    ("@", r"""://[^/\s:@]{0,128}:(?!\d+[/?])(\S{1,256}?)@[^@/\s]{0,256}(?:[/\s"']|$)"""),
    ("@", r"://([\w.~-]{20,512})@"),
    ("hooks.slack.com/", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/-]{8,})"),
    ("/webhooks/", r"/api/(?:v\d{1,2}/)?webhooks/\d{1,30}/([\w-]{8,})"),
    ("/webhookb2/", r"/webhookb2/([\w@/-]{8,})"),
    ("/bot", r"/bot(\d{5,15}:[\w-]{30,})"),
    ("sig", _SIGNATURE),
    ("authorization", rf"""(?i)authorization[\\"'\]]{{0,4}} ?[:=,] ?[bf]?[\\"']{{0,3}}{_SCHEMES} """
     r"([\w.~+/=:-]+)"),
    ("bearer ", r"Bearer (?=[\w.~+/-]{0,40}\d)([\w.~+/=-]{16,})"),
    ("cookie: ", r"""(?i)cookie: (?=[\w.-]{1,80}=)([^\r\n"']+)"""),
    ("curl", r"""(?:-u|--user)["', ]{1,5}[\w.@-]{1,128}:([^\s"'$]+)"""),
    ("wandb", r"""login["', ]{1,5}(?:--relogin["', ]{1,5})?([0-9a-f]{40})\b"""),
    ("private key-----", r"BEGIN [A-Z ]{0,20}PRIVATE KEY-----((?:[\w\s+/=\\:,]|-(?!-)){40,})"),
)  # fmt: skip
_SHORTEST_TOKEN = 16

_NAME_END = (
    rf"(?i:{'|'.join(STEMS)})[\w.-]{{0,40}}(?![\w.-])(?="
    r"""(?P<assigns>(?:: str)?(?:\\{0,3}["']\]?)?[ \t]{0,80}[=:](?![=:])[ \t]{0,80})"""
    r"""|(?P<lists>\\{0,3}["'],\s{0,40})|(?P<blank>[ \t]{1,80}(?:(?:\.{3,80}|[|│])[ \t]{1,80})?))"""
)
_QUOTED = r"""[bfr]?(\\{0,3}["'])([^\n]{0,4096}?)(?<!\\)\1"""
# These match the name of an option or a variable, up to its default.
_DEFAULTS = {
    "default": r"""["'](--[\w.-]{1,80})["'],(?:[^()]|\([^()]{0,100}\)){0,200}?default ?= ?""",
    "env": r"""(?:getenv|environ\.get|environ\.setdefault)\(\s{0,40}["'](\w{1,80})["'],\s{0,40}""",
}
_LITERAL_OR_MARK = r"""(["'])([^\n]*?)\1|[][(){},\n]"""
_LONGEST_VALUE = 600
# After the word "pass", these are a time, a share or a count, as in "forward pass: 0.12".
_MEASURED = r"(?:\d{1,3}|\d{1,3}\.\d+)(?:[mnuµ]?s|%)?"
_BARE = r"""[^\s&,;)}\]"'`\\]"""
_ARGUMENT = r"""[^\s"'`\\]"""
_CODE = r"[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]+(?:\.[A-Za-z_]+)+|str|bytes|int|bool|Any|[(\[{].*"


def shaped_secrets(text: str) -> Iterator[Span]:
    """Yields the places of well-known tokens, and of the secret parts of URLs and headers."""
    for prefix, rest in _TOKENS.items() if len(text) >= _SHORTEST_TOKEN else ():
        if prefix in text:
            # An escape such as \n or %20 ends in a letter or digit, but is no part of a word.
            start = re.escape(prefix)
            alone = rf"(?:(?<![A-Za-z0-9]{start})|(?<=\\[nrt]{start})|(?<=%\w\w{start}))"
            yield from (match.span() for match in re.finditer(start + alone + rest, text))
    lowered = text.lower()
    for landmark, pattern in _PLACES:
        if landmark in lowered:
            yield from (match.span(1) for match in re.finditer(pattern, text))


def named_secrets(text: str, *, is_source: bool = False) -> Iterator[Span]:
    """Yields the places of values as in `--token T`, `?token=T` and `{"token": "T"}`."""
    if not has_stem(text):
        return
    done = searched = 0
    for ending in re.finditer(_NAME_END, text):
        if ending.start() < done:
            continue
        name = _name_at(text, ending)
        if span := _secret_after(text, ending, name):
            yield span
            done = span[1]
        if not ending["assigns"] or ending.start() < searched:
            continue
        start = max(done, ending.end("assigns"))
        if (is_source or text.startswith("[", start)) and suspicion_of(name) >= Suspicion.SHARED:
            spans, searched = _random_literals(text, start)
            yield from spans


def secrets_in_source(text: str) -> Iterator[Span]:
    """Is like `named_secrets` for Python source, where a word without quotes is mostly a variable.

    It also knows defaults, as in `add_argument("--token", default="T")`.
    """
    for start, end in named_secrets(text, is_source=True):
        before = text[max(0, start - 200) : start].rpartition("\n")[2]
        is_in_text = "#" in before or before.count('"') % 2 or before.count("'") % 2
        if quoted := re.compile(_QUOTED).fullmatch(text, start, end):
            yield quoted.span(2)
        elif is_in_text or not text[start].isidentifier() or looks_random(text[start:end]):
            yield start, end
    for pattern in (pattern for landmark, pattern in _DEFAULTS.items() if landmark in text):
        for default in re.finditer(pattern + r"""(["'])([^\n]{0,4096}?)\2""", text):
            if (suspicion := suspicion_of(default[1])) and is_secret(suspicion, default[3]):
                yield default.span(3)


def _random_literals(text: str, start: int) -> tuple[list[Span], int]:
    """Returns the random strings within a value, and where that ends.

    Such values are `["T"]`, `Final = "T"` and `getenv("KEY") or "T"`.
    """
    spans, depth, end = [], 0, start + _LONGEST_VALUE
    for found in re.compile(_LITERAL_OR_MARK).finditer(text, start, end):
        if found[1]:
            spans += [found.span(2)] if is_secret(Suspicion.SLIGHT, found[2]) else []
        elif found[0] in "([{":
            depth += 1
        elif depth == 0:
            return spans, found.start()
        elif found[0] in ")]}":
            depth -= 1
    return spans, end


def _name_at(text: str, ending: re.Match[str]) -> str:
    backwards = text[max(0, ending.start() - 60) : ending.start()][::-1]
    return _matched(r"[\w.-]*", backwards, 0)[::-1] + ending[0]


def _secret_after(text: str, ending: re.Match[str], name: str) -> Span | None:
    suspicion, link = suspicion_of(name), str(ending.lastgroup)
    start, is_flag = ending.end(link), name.startswith("--")
    if link != "assigns" and not is_flag:  # it is prose, or a list of anything
        suspicion = Suspicion.SLIGHT if suspicion >= Suspicion.STRONG else Suspicion.NONE
    if suspicion == Suspicion.NONE:
        return None
    if quoted := re.compile(_QUOTED).match(text, start):
        is_next_flag = link != "assigns" and quoted[2].startswith("--")
        if is_next_flag or not is_secret(suspicion, quoted[2]):
            return None
        return quoted.span() if link == "assigns" else quoted.span(2)
    start += len(_matched(rf"""["']?(?:{_SCHEMES} )?""", text, start))
    letter = _ARGUMENT if is_flag and link == "blank" else _BARE
    value = _matched(letter + "{0,256}", text, start)
    if link != "assigns" and value.startswith("-"):
        return None
    is_measured = name.lower() == "pass" and re.fullmatch(_MEASURED, value)
    if is_measured or not is_secret(suspicion, value.rstrip(".")):
        return None
    end = start + len(value)
    if not is_flag and _is_code_or_prose(value, suspicion, ending[link], text[end : end + 1]):
        return None
    return start, end + len(_matched(letter + "*", text, end))


def _is_code_or_prose(value: str, suspicion: Suspicion, link: str, following: str) -> bool:
    """Tells `token=args.token` and "unexpected token: comma" from a value without quotes."""
    if re.fullmatch(_CODE, value):
        return "(" in value or "[" in value or "{" in value or not looks_random(value)
    if not re.fullmatch(r"[A-Za-z_]+\.?", value) or looks_random(value):
        return False
    if value.lower().endswith((*STEMS, "password")):  # a variable, as in `token=hf_token`
        return True
    is_whole_line = following in ("", "\n", "\r") and suspicion == Suspicion.PASSWORD
    return link != "=" and not is_whole_line


def _matched(pattern: str, text: str, start: int) -> str:
    match = re.compile(pattern).match(text, start)
    return match[0] if match else ""

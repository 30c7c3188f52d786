"""Puts a notification into the form that its receiver takes, which the webhook's URL tells.

No one form suits all: Teams drops a post without `attachments`, and to Discord and Slack that key
means something else. The text comes from a job, so in no form can it mention anyone or link.
"""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec

from plotcast.version import __version__

Message = dict[str, Any]

_LONGEST_TEXT = 3000
_DISCORD_UNITS = 2000  # of UTF-16, in which an emoji counts twice
_DISCORD_NO_PREVIEWS = 4
_TEAMS_BYTES = 28_000
_TEAMS_LINES = 60  # each costs some 130 bytes, and the longest text must still fit beside them
_TEAMS_PAUSE_SECONDS = 0.26  # it takes four posts a second
# These go by the path, since the hosts differ between regions and have changed over the years.
_DISCORD_PATH = re.compile(r"/api/(?:v\d+/)?webhooks/\d+/[\w-]+/?$")
_TEAMS_PATH = re.compile(r"/webhookb2/|/powerautomate/|/workflows/.+/triggers/")
_TEAMS_HOSTS = (".logic.azure.com", ".powerplatform.com", ".powerautomate.com", ".office.com")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Chat programs make mentions and links of these even in plain text.
_ACTIVE = re.compile(r"@|:(?=//)|\bwww(?=\.)|\](?=\()|<(?=at\b)", re.IGNORECASE)
_BREAK = "\N{ZERO WIDTH SPACE}"
_SLACK_PLAIN = {
    "mrkdwn": False,
    "parse": "none",
    "link_names": False,
    "unfurl_links": False,
    "unfurl_media": False,
}


class Destination(msgspec.Struct, frozen=True):
    url: str
    form: Callable[[Message], Message]
    agent: str = "plotcast"
    pause_seconds: float = 0.0
    """The least time between two posts."""


def destination_of(url: str) -> Destination:
    parts = urlsplit(url)
    if _DISCORD_PATH.search(parts.path):
        # Without `wait`, Discord reports success even for a message that it has not saved.
        query = urlencode(dict(parse_qsl(parts.query)) | {"wait": "true"})
        agent = f"DiscordBot (plotcast, {__version__})"
        return Destination(parts._replace(query=query).geturl(), _for_discord, agent)
    if _TEAMS_PATH.search(parts.path) or (parts.hostname or "").endswith(_TEAMS_HOSTS):
        return Destination(url, _for_teams, pause_seconds=_TEAMS_PAUSE_SECONDS)
    return Destination(url, _for_slack_and_others)


def _for_slack_and_others(message: Message) -> Message:
    return message | {"text": _inert(message["text"]).translate(_ENTITIES)} | _SLACK_PLAIN


def _for_discord(message: Message) -> Message:
    """A code block keeps Markdown from eating a name such as `__init__`."""
    text = _inert(message["text"]).replace("`", "`" + _BREAK)
    room = _DISCORD_UNITS - len("```\n…\n```")
    start = text.encode("utf-16-le")[: 2 * room].decode("utf-16-le", errors="ignore")
    return {
        "content": f"```\n{start}{'' if start == text else '…'}\n```",
        "allowed_mentions": {"parse": []},
        "flags": _DISCORD_NO_PREVIEWS,
    }


def _for_teams(message: Message) -> Message:
    """An Adaptive Card of text runs, which unlike its text blocks are not read as Markdown."""
    lines = [line for line in _inert(message["text"]).splitlines() if line.strip()]
    if len(lines) > _TEAMS_LINES:
        lines[_TEAMS_LINES - 1 :] = ["…"]
    body = [
        {
            "type": "RichTextBlock",
            "spacing": "None",
            "inlines": [{"type": "TextRun", "text": line, "fontType": "Monospace"}],
        }
        for line in lines
    ]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": body,
        "msteams": {"width": "Full"},
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    post = {"type": "message", "attachments": [attachment | {"contentUrl": None}]}
    # A flow of the user's own has the same sort of URL, and may read the usual keys.
    whole = _for_slack_and_others(message) | post
    fits = len(msgspec.json.encode(whole)) <= _TEAMS_BYTES
    return whole if fits else post | {"event": message["event"]}


def _inert(text: str) -> str:
    start = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
    return _ACTIVE.sub(rf"\g<0>{_BREAK}", start)

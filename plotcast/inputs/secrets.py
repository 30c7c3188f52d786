"""Masks secrets in configs and commands, before they leave the call."""

import functools
import re
from typing import Any

MASK = "***"

_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
_ALWAYS = {"password", "passwd", "passphrase", "secret", "secrets", "credential", "credentials"}
_AT_THE_END = ("apikey", "password", "secret", "authorization", "cookie", "webhook")
_KEYS = {"api", "access", "private", "auth", "account", "license", "signing", "encryption", "ssh"}
_KEYS |= {"wandb", "openai", "anthropic", "aws", "hf", "comet", "neptune", "kaggle", "subscription"}
# A language model's tokens.
_VOCABULARY = {"pad", "eos", "bos", "unk", "mask", "cls", "sep", "start", "end", "stop", "special"}
_VOCABULARY |= {"per", "next", "first", "last", "max", "min", "num", "n", "image", "video", "audio"}
_VOCABULARY |= {"class", "blank", "eot", "sos", "placeholder", "initializer", "padding", "unknown"}

_URL_PASSWORD = r"""(://[^/\s:@]*:)(?!\d+[/?])\S{1,512}?(?=@[^@/\s]*(?:[/\s"']|$))"""
_URL_TOKEN = r"(://)[\w.~-]{20,}(?=@)"
_SETTING = r"""(?<![\w.-])(?:(--[\w.-]{1,80})\s+(?!-)|([\w.-]{1,80})(?:\s?=|["']?:)\s?)"""
_VALUE = r"""(?:Bearer |Basic )?(?:"[^"]*"|'[^']*'|[^\s&,;)}\]"']+)"""
_RANDOM = r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}"


@functools.lru_cache(maxsize=1024)
def is_secret(key: str) -> bool:
    """`hf_token` and `--api-key` are; `max_tokens`, `tokenizer` and `pad_token` are not."""
    before, last = ["", "", *words][-2:] if (words := _words(key)) else ("", "")
    if last.endswith("token"):
        return (last.removesuffix("token") or before) not in _VOCABULARY
    if last in ("key", "keys"):
        return before in _KEYS or not _ALWAYS.isdisjoint(words)
    is_short = last in ("pwd", "auth") or (last == "pass" and before in ("db", "smtp", "user", ""))
    return is_short or last.endswith(_AT_THE_END) or not _ALWAYS.isdisjoint(words)


def masked_value(key: str, value: Any) -> Any:
    """`use_auth_token=True` tells no secret."""
    if value is None or isinstance(value, bool) or value == "":
        return value
    # `sort_key` is no secret, but a key of any name that looks drawn at random is.
    is_random = isinstance(value, str) and "key" in key.lower() and re.fullmatch(_RANDOM, value)
    return MASK if is_secret(key) or is_random else value


def masked_text(text: str) -> str:
    """Passwords in URLs, and what follows a secret's name, as in `?token=…` and `--token …`."""
    if "://" in text:
        text = re.sub(_URL_TOKEN, rf"\1{MASK}", re.sub(_URL_PASSWORD, rf"\1{MASK}", text))
    if not ("=" in text or ":" in text or "--" in text):
        return text
    pieces, done = [], 0
    for name in re.finditer(_SETTING, text):
        value = re.compile(_VALUE).match(text, name.end()) if name.start() >= done else None
        if value and masked_value(name[1] or name[2], value[0].strip("\"'")) == MASK:
            pieces += [text[done : name.end()], MASK]
            done = value.end()
    return "".join([*pieces, text[done:]])


def masked_arguments(words: list[Any]) -> list[Any]:
    """Of a command line, or of a list that may be one."""
    masked = []
    for before, word in zip(["", *words], words, strict=False):
        follows_flag = isinstance(before, str) and before.startswith("-") and "=" not in before
        if follows_flag and not str(word).startswith("--"):
            word = masked_value(before, word)
        if isinstance(word, str):
            name, equals, value = word.partition("=")
            is_setting = equals and re.fullmatch(r"[\w.+~-]+", name)
            word = masked_text(name + equals + masked_value(name, value) if is_setting else word)
        masked.append(word)
    return masked


def _words(key: str) -> list[str]:
    return [word.lower() for word in re.findall(_WORD, key)]

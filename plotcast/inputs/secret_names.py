"""Decides whether a value is a secret, from its name and from what it looks like.

A name alone does not tell. In a training job most things called "token" or "key" belong to a
vocabulary or a dictionary. So the name gives a degree of suspicion, and the weaker that is, the
more the value must look like a credential.
"""

import enum
import functools
import re


class Suspicion(enum.IntEnum):
    NONE = 0
    SLIGHT = 1
    """As for `metric_key` and `pad_token`: only a text that looks drawn at random is a secret."""
    FAIR = 2
    """As for `queue_token`: a longer text that mixes letters and digits is a secret too."""
    SHARED = 3
    """As for the items of `credentials`, where a user's name may stand beside the password."""
    STRONG = 4
    """As for `api_key`: all is a secret but small numbers, paths and placeholders."""
    PASSWORD = 5
    """As for `password`: people choose these, so a number may be a secret too."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


STEMS: tuple[str, ...] = ("token", "key", "pass", "pwd", "secret", "credential", "auth")
STEMS += ("cookie", "webhook", "signature", "notify")
"""Every suspicious name has one of these."""

_PASSWORDS = ("password", "passwords", "passwd", "passphrase")
_STRONG_ENDINGS = ("apikey", "secret", "authorization", "cookie", "webhook")
_COLLECTIONS = _set("secrets credential credentials cookies webhooks auth")
# Before "key" or "token", one of these says that it opens something.
_ISSUERS = _set(
    "api access private auth oauth account license signing encryption ssh subscription secret "
    "refresh bearer session security bot personal admin wandb openai anthropic aws azure hf hub "
    "huggingface comet neptune kaggle github gh gitlab slack discord telegram mlflow databricks"
)
# Before "key", one of these says that it identifies something, often by a hash.
_LOOKUPS = _set(
    "cache sort primary partition group run idempotency public object s3 hash data dataset "
    "model checkpoint commit config experiment trial job artifact rng prng"
)
# Before "token", one of these says that it belongs to a model's vocabulary.
_VOCABULARY = _set(
    "pad padding eos bos sos eot unk unknown mask cls class sep start end stop special blank "
    "first last next image video audio placeholder initializer instance concept trigger modifier "
    "pool pooling prefix suffix prompt task lang language"
)
# A name that ends in one of these says something about a secret, and does not hold it.
_DESCRIPTIONS = _set(
    "file filename path dir directory name names env var variable type kind mode method format "
    "len length size dim id ids index column field prefix header endpoint host port url uri "
    "sock model encoder decoder policy provider source region timeout"
)
_WRAPPERS = _set("value str string text b64 base64 hex json")
_CHOICES = _set(
    "none null nil true false yes no on off auto default env required optional basic bearer "
    "digest oauth oauth2 cls bos eos pad sep first last mean all ??? ... ***"
)
_WORD = r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*"
# These stand for a secret, as in a template, a shell script or a usage message.
_REFERENCE = (
    r"""(?:\w+ )?(?:\$[A-Z_]+|\$[{(].*|\{[\w.\[\]'"]*\}|%s|<[A-Za-z_ -]+>)"""
    r"|[A-Z_]*(?:TOKEN|KEY|PASSWORD|SECRET)\]?"
)
_SPECIAL_TOKEN = r"<.*>|\[[^,]*\]|\W+"
_NUMBER = r"[-+]?(?:\d{1,6}|\d*\.\d+|\d+\.|\d\.?\d*[eE][-+]?\d{1,3}|nan|inf)"
_QUANTITY = rf"{_NUMBER}(?:[mnuµ]?s|%|[kKMBx])?"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_ENOUGH_TO_JUDGE = 256


def has_stem(text: str) -> bool:
    return any(map(text.lower().__contains__, STEMS))


def suspicion_of(name: str) -> Suspicion:
    """Rates a setting's name. It may be nested, as `db.password` and `credentials/user` are."""
    return _suspicion_of(name[-_ENOUGH_TO_JUDGE:])


@functools.lru_cache(maxsize=1024)
def _suspicion_of(name: str) -> Suspicion:
    if not has_stem(name):
        return Suspicion.NONE
    *outer, own = (_words(part) for part in name.replace(".", "/").split("/"))
    suspicion = _suspicion_of_words(own)
    if outer and own[-1:] in (["key"], ["url"]):  # as in `wandb.key` and `webhook.url`
        suspicion = _suspicion_of_words(outer[-1] + own)
    if own and own[-1] in _DESCRIPTIONS:
        return suspicion
    for words in outer:
        if (around := _suspicion_of_words(words)) >= Suspicion.SHARED:
            is_collection = around == Suspicion.SHARED or words[-1].endswith("s")
            suspicion = max(suspicion, Suspicion.SHARED if is_collection else Suspicion.SLIGHT)
    return suspicion


def _words(name: str) -> list[str]:
    words = [word.lower() for word in re.findall(_WORD, name)]
    words = [
        word if word in ("s3", "b64", "base64") else word.rstrip("0123456789") for word in words
    ]
    return words[:-1] if len(words) > 1 and words[-1] in _WRAPPERS else words


def _suspicion_of_words(words: list[str]) -> Suspicion:
    before, last = ["", "", *words][-2:]
    if (before.endswith("webhook") and last in ("url", "uri")) or words == ["plotcast", "notify"]:
        return Suspicion.STRONG
    if last in _DESCRIPTIONS:
        return Suspicion.NONE
    if any(word.endswith(_PASSWORDS) for word in words):
        return Suspicion.PASSWORD
    if last == "pwd":  # alone, it is as often the working directory
        return Suspicion.PASSWORD if before else Suspicion.SHARED
    if last == "pass" and before in ("db", "smtp", "mail", "user", "proxy", "redis", "admin", ""):
        return Suspicion.PASSWORD
    if last.endswith(_STRONG_ENDINGS) or words == ["token"]:
        return Suspicion.STRONG
    if last in _COLLECTIONS:
        return Suspicion.SHARED
    for noun in ("token", "tokens", "key", "keys"):
        if last.endswith(noun):
            qualifier = last.removesuffix(noun) or before
            if qualifier in _ISSUERS or "secret" in words:
                return Suspicion.STRONG
            if noun == "token" and qualifier not in _VOCABULARY:
                return Suspicion.FAIR
            is_lookup = noun.startswith("key") and qualifier in _LOOKUPS
            return Suspicion.NONE if is_lookup else Suspicion.SLIGHT
    is_mentioned = not {"token", "key", "apikey", "secret", "signature"}.isdisjoint(words)
    return Suspicion.SLIGHT if is_mentioned else Suspicion.NONE


def is_secret(suspicion: Suspicion, text: str) -> bool:
    """Says whether the text is a secret, under a name that raises this suspicion."""
    text = text[:_ENOUGH_TO_JUDGE]
    if suspicion == Suspicion.NONE or not text.strip():
        return False
    if suspicion <= Suspicion.FAIR:
        is_one_word = len(text) >= 12 and re.fullmatch(r"[\w+/=.~:-]+", text) and "://" not in text
        if not is_one_word or _is_path(text) or re.fullmatch(_NUMBER, text):
            return False
        is_mixed = re.search(r"\d", text) and re.search(r"[A-Za-z]", text)
        is_random = len(text) >= 16 and looks_random(text)
        return is_random or bool(is_mixed and suspicion == Suspicion.FAIR)
    if text.lower() in _CHOICES or re.fullmatch(_REFERENCE, text):
        return False
    if suspicion == Suspicion.PASSWORD:
        return not (text.count("/") > 1 and _is_path(text))
    return not (re.fullmatch(f"{_QUANTITY}|{_SPECIAL_TOKEN}", text) or _is_path(text))


def looks_random(text: str) -> bool:
    """Says whether some stretch of it changes between cases and digits faster than words do."""
    text = text[:_ENOUGH_TO_JUDGE]
    for stretch in re.findall(r"[A-Za-z0-9]{12,}", text):
        pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", stretch)
        is_long = len(stretch) >= 24 and not (stretch.isalpha() and len(pieces) > 2)
        if is_long or 4 * len(pieces) > len(stretch):
            return True
    return re.search(_UUID, text) is not None


def _is_path(text: str) -> bool:
    if re.fullmatch(r"[\w./~-]+\.(?:json|ya?ml|txt|pem|key|env|pt|pth|ckpt|bin|safetensors)", text):
        return True
    # One key in 64 that is written in base64 starts with a slash. It has many capitals.
    has_few_capitals = 5 * sum(map(str.isupper, text)) < len(text)
    return text.startswith(("./", "../", "~/")) or (text[0] == "/" and has_few_capitals)

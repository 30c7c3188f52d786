"""Turns a file that a person or a tool has saved into text."""

import codecs
import json

_AS_WINDOWS = "plotcast.windows-1252"


def decoded(data: bytes) -> str:
    """Returns the text of UTF-8, UTF-16 or Windows-1252 bytes. Raises UnicodeDecodeError.

    Nothing depends on how likely the result looks, so valid UTF-8 is always read as UTF-8.
    """
    return data.decode(json.detect_encoding(data), _AS_WINDOWS)


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError) or error.encoding != "utf-8":
        raise error
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error(_AS_WINDOWS, _as_windows)

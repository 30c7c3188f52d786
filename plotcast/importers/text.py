"""Turns a file that a person or a tool has saved into text."""

import json

_MARKS_AND_PADDING = b"\xef\xbb\xbf\xff\xfe\0"


def decoded(data: bytes) -> str:
    """Returns the text of UTF-8, UTF-16 or Windows-1252 bytes. Raises UnicodeDecodeError.

    The library takes the first of the given encodings that fits, so valid UTF-8 is always read as
    UTF-8, however unlikely it looks. Latin-1 fits anything, and comes last only to keep the library
    from guessing: bytes that need it are not text.
    """
    from bs4.dammit import UnicodeDammit  # slow to import

    if not data.lstrip(_MARKS_AND_PADDING):  # The library would warn of an empty text.
        return ""
    found = UnicodeDammit(data, [json.detect_encoding(data), "cp1252", "latin-1"])
    text, encoding = found.unicode_markup or "", found.original_encoding
    if encoding == "latin-1" or (encoding == "cp1252" and "\0" in text):
        raise UnicodeDecodeError("utf-8", data, 0, len(data), "it is not text")
    if encoding == "cp1252":  # A tool may have added lines in UTF-8 to a spreadsheet's file.
        return "".join(
            line.decode()
            if line.isascii()
            else UnicodeDammit(line, ["utf-8", "cp1252"]).unicode_markup or ""
            for line in data.splitlines(keepends=True)
        )
    return text

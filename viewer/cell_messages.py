"""What `plotcast.show` and its viewer process say to each other."""

import msgspec


class Request(msgspec.Struct, frozen=True):
    """Asks for an up-to-date picture at once."""

    number: int = 0
    only: str = ""
    dark: bool = False


class Picture(msgspec.Struct, frozen=True):
    answers: int
    """The number of the newest request."""
    url: str | None
    png: bytes = b""
    """Empty if the last one still holds."""
    width: int = 0

"""What `plotcast.show` and its viewer process say to each other."""

import msgspec


class PictureRequest(msgspec.Struct, frozen=True):
    """Asks for an up-to-date picture at once."""

    number: int = 0
    only: str = ""
    dark: bool = False


class Picture(msgspec.Struct, frozen=True):
    answers: int
    """The number of the newest request that this picture answers."""
    url: str | None
    png: bytes = b""
    """It is empty if the picture that was sent last is still up to date."""
    width: int = 0

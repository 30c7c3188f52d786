"""The exceptions that plotcast raises."""


class PlotcastError(Exception):
    """The base of all of plotcast's own errors."""


class RejectedError(PlotcastError, ValueError):
    """A value cannot be plotted. It reaches the caller only with `strict=True`."""


class AmbiguousError(PlotcastError, LookupError):
    """A lookup matches several workers or runs."""


class RecordingError(PlotcastError):
    """A recording, or the part of it that was asked for, cannot be read."""


class MessageError(PlotcastError):
    """A received message, or a part of one, cannot be used. Its text reads "cause: details"."""

    @property
    def cause(self) -> str:
        return str(self).partition(":")[0]


class EvictedError(MessageError):
    """A message belongs to a run that was dropped to make way for newer ones, as was reported."""

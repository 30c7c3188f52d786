"""The exception family."""


class PlotcastError(Exception):
    """Base of plotcast's own errors."""


class RejectedError(PlotcastError, ValueError):
    """A value cannot be plotted. It reaches the caller only with `strict=True`."""


class AmbiguousError(PlotcastError, LookupError):
    """A lookup matches several workers or runs."""


class RecordingError(PlotcastError):
    """A recording, or the part of it that was asked for, cannot be read."""


class MessageError(PlotcastError):
    """A received message, or a part of one, cannot be used. Reads "cause: details"."""

    @property
    def cause(self) -> str:
        return str(self).partition(":")[0]


class EvictedError(MessageError):
    """It belongs to a run that gave way to newer ones, which has been reported."""

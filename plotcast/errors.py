"""The exception family."""


class PlotcastError(Exception):
    """Base of plotcast's own errors."""


class RejectedError(PlotcastError, ValueError):
    """A value cannot be plotted. It reaches the caller only with `strict=True`."""


class AmbiguousError(PlotcastError, LookupError):
    """A lookup matches several workers or runs."""


class MessageError(PlotcastError):
    """A received message, or a part of one, cannot be used. Reads "cause: details"."""

    @property
    def cause(self) -> str:
        return str(self).partition(":")[0]

"""W&B's exceptions, which scripts catch."""

from plotcast.errors import PlotcastError


class Error(PlotcastError):
    pass


class UsageError(Error):
    pass


class CommError(Error):
    """What was asked for is on W&B's servers."""

from plotcast.cli.common import progress_bar  # TRANSITION

__all__ = ["progress_bar"]

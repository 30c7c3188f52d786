# TRANSITION
from plotcast.viewer.custom_plots import attempts

__all__ = ["attempts"]

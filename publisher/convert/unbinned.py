# TRANSITION
from plotcast.publisher.convert.snapshots import Unbinned

__all__ = ["Unbinned"]

from plotcast.recordings.write.batching import LoosePoints  # TRANSITION

__all__ = ["LoosePoints"]

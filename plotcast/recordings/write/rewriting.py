from plotcast.recordings.write.writer import discard, put_in_place  # TRANSITION

__all__ = ["discard", "put_in_place"]

from plotcast.protocol.sink import Origin  # TRANSITION

__all__ = ["Origin"]

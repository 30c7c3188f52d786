"""The former place of `Reassembly`."""

from plotcast.protocol.multicast.reassembly import Reassembly

__all__ = ["Reassembly"]

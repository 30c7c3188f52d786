# TRANSITION
from plotcast.publisher.run.identity import Process, without_secrets

__all__ = ["Process", "without_secrets"]

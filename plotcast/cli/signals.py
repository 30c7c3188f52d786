from plotcast.cli.common import handle_signals  # TRANSITION

__all__ = ["handle_signals"]

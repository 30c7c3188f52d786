"""The `plotcast` command."""

from plotcast.support.platforms import IS_SUPPORTED, SUPPORT

if not IS_SUPPORTED:  # This comes first, since importing the commands would end in a traceback.
    raise SystemExit(SUPPORT)

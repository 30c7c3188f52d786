"""The `plotcast` command."""

from plotcast.support.platforms import IS_SUPPORTED, SUPPORT

if not IS_SUPPORTED:  # before any of its modules can end in a traceback
    raise SystemExit(SUPPORT)

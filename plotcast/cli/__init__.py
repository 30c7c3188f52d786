"""The `plotcast` command."""

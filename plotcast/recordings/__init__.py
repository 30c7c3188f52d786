"""Recordings: one append-only file for each publisher, as docs/recording-format.md specifies."""

"""Recordings: one append-only file for each publisher, as docs/formats.md specifies."""

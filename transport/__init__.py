"""Moves headers and buffers between processes. Knows no plot kind."""

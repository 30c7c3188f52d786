"""Converts TensorBoard's event files.

`reading` takes the events out of one file, and `summaries` and `media` decode their values. Event
files do not say which run they belong to, so `ownership` and `sessions` work that out.
"""

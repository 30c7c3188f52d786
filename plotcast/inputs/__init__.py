"""Turns what users pass into plain values, with their secrets masked."""

"""Panels and recordings as files.

A writer that a live viewer uses yields its bytes in parts, so that the viewer can do other work in
between.
"""

"""Carries the protocol's messages between processes. Each way to travel has a folder."""

"""Runs a job beside its viewer, for `run` and `demo`."""

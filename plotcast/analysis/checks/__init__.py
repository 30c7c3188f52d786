"""Checks on what a job logged, for failing a build."""

"""Metrics in CSV and JSON."""

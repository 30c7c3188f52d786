"""Faults planted in real jobs, against which the findings are measured."""

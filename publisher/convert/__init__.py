"""Turns the values that users log into plot objects."""

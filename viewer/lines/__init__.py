"""Reduces a series to what a panel can show, in a time that does not grow with its length."""

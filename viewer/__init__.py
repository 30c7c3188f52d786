"""Receives plots and draws them."""

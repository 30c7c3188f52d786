"""Holds plots, and keeps a viewer's copy in step with a publisher's."""

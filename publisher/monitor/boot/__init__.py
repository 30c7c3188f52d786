"""The folder that `plotcast run` puts on PYTHONPATH. Nothing but `sitecustomize` may be in it."""

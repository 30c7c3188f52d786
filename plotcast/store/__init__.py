"""The model in memory: publishers, tracks, runs and traces. It opens no socket and no file."""

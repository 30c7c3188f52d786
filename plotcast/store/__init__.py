"""The model in memory: identities, tracks, runs and the Board. It opens no socket and no file."""

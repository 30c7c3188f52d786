"""The public ways to read runs: `Board`, `Recording`, `load` and `runs`."""

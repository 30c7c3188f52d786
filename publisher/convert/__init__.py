"""From what users pass to plot objects."""

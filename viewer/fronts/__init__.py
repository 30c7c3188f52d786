"""Where a dashboard is shown: in files, a window, a browser or a notebook."""

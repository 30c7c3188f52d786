"""Where a dashboard is shown: in files, or in a window."""

"""From what users pass to plot objects. It runs inside the logging call."""

"""Between hosts, over TCP with CURVE."""

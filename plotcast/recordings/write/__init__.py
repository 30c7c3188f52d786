"""From a Store to files."""

"""The one language of checks, `where` and `sort`. It is parsed, and never run as Python."""

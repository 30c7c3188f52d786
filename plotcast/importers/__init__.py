"""Other tools' logs, converted to recordings and cached."""

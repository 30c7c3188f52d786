"""Small helpers that every other package uses, such as notices, file locks and paths."""

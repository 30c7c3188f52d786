"""Fuzzing of the parsers: by atheris here, and by hypothesis in the tests."""

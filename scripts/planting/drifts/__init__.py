"""Leaks, slowdowns and the like, planted in real training, against which warnings are measured.

The scripts in `jobs/` call a few functions of `recipe.py`, which do nothing special. `cases` has
code that replaces them, `limits` stands in for a container, a small disk and a GPU, `watching` runs
a trial, and `judging` compares its warnings with what was planted.
"""

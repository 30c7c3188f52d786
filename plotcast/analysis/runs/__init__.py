"""The one model of a run, which the command, Python, expressions and every front share.

run.py          Run, and the table of its fields
measures.py     what is taken from its plots, such as the highest value of a series
formulas.py     arithmetic on those values, and on whole series
queries.py      filtering, sorting and grouping runs, and choosing columns
wording.py      headings and cells as text
selection.py    the runs of an archive
history.py      their whole series, side by side
progress.py     how a run is going, as `plotcast status` says it
filtering.py    the runs that a viewer with `--where` lets in
"""

"""Where a run's time goes, from the samples of its stacks.

steps.py        tells which step a worker had reached at which time
timeline.py     joins a run's samples, and adds up those of a range of steps or of time
breakdown.py    turns such a sum into lines of code, each with its uncertainty
comparing.py    finds the lines that differ between two breakdowns
speedscope.py   writes one in speedscope's format
"""

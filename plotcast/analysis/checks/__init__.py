"""Checks on what a job logged, for failing a build.

rules.py       what the user asked to be checked, and the verdicts on it
results.py     whether one check holds for one run
prospects.py   whether a check that fails can yet come to hold
baseline.py    whether series are near those of an earlier run
verdicts.py    reads an archive, and judges all rules
reports.py     the verdicts as JUnit and as Markdown
"""

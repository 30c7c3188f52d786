"""What differs between two runs, or between a resume and what it replaced.

comparison.py   gathers it all, as `plotcast diff --json` prints it
edits.py        the code, and where each of its lines went
curves.py       the scalars: where they part, where they are now, and their pace
seeds.py        how far the other seeds of a config scatter
wording.py      the one screen that the command and the page show
"""

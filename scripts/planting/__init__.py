"""Faults planted in real jobs, against which the findings are measured.

`jobs/` has healthy scripts that do not mention plotcast, and `shapes` the code that is planted in
them. `trials` pairs the two, `writing` makes a trial's script, `watching` runs it, and `judging`
compares the findings with what was planted.
"""

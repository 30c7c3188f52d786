"""What is wrong with a run, worked out from what its workers reported and logged.

Workers only report: where their stack is, for how long, and which sibling they saw die. Every
reader draws its conclusions from those reports with the code in this package, so all readers agree.

    evidence.py, logged.py    gather what is known of one run
    collectives.py            compares the numbers of the ranks' collectives
    hangs.py, endings.py,     each look at that evidence for one sort of cause
    stragglers.py
    curves.py, profiled.py    read the series and the samples that only warnings need
    divergence.py,            each give one or two kinds of warning
    resources.py, slowdown.py,
    input_waits.py
    finder.py                 runs them all, and returns Findings
    health.py                 gives each worker its state, and takes every verdict from the findings
"""

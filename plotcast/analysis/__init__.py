"""Questions about runs, answered without drawing anything.

Each package builds on those before it: `diagnosis`, `runs`, `expressions`, `checks`.
"""

"""Questions about runs, answered without drawing anything.

Each package may build on those before it: `profile`, `diagnosis`, `runs`, `expressions`,
`comparing`, `checks`.
"""

"""Figures for print: `runs.plot` and `plotcast plot`.

Unlike a panel, a figure is made of ordinary matplotlib artists, which its user goes on to style.
`curves` works out the numbers, with the code of `lines` that the panels use. `drawing` plots them.
"""

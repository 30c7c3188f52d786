"""Reduces a series to what a panel can show, in a time that does not grow with its length.

A long `Line` has a `Pyramid` of block summaries, which is kept in the `cache` and extended as
points arrive. To draw it, the blocks in view are split until each is a pixel wide. That gives
`Samples`: a few thousand points and blocks that look exactly like the whole line. `mean`, `band`,
`crowd` and `outliers` work on those for many lines at once. Thousands of names in one panel are
reduced together instead, by a `Stack`. A `derived` series is worked out from others first.
"""

"""Converts tables of metrics in CSV and JSON, as tools and people really save them.

`csv_rows` and `json_rows` turn text into a sheet of rows, and `tool_rows` reshapes those of known
tools. `observations` gives the columns their roles, by their headings (`columns`) and their
`cells`, and turns each row into values with a step. If steps then repeat, `repeats` looks for a
reading in which they do not. `converter` drives these, and writes the result.

Whatever is left out is reported, and a cell that could be read in two ways is an error.
"""

"""Reads other tools' logs, by converting them to recordings.

No reader, check or export knows of TensorBoard or CSV. Each calls `importer.with_imports` on its
paths first, and reads the recordings that it gets back. On the way, a log passes through these:

`search` and `tool_folders` find the logs under a path. `conversion` hands each to the converter for
its format, in one of the folders here, which writes through `output`. A finished log is converted
once, into the `cache`. One that a process still writes is converted piece by piece, by `following`.
"""

"""The journal: each scalar goes into shared memory within its call, so a kill cannot lose it.

    the call --> segments --> the sender thread --> viewers and the recording
                     |------> a viewer on this host, at once and without the worker's GIL
                     '------> after a kill: the waiting viewers, and the recording

A journal is a directory. Its segments are files of fixed-size records that are written once, from
front to back. A record has no index: readers count, from the counters in the checkpoint. Once the
viewers have a segment's points, and the disk has confirmed them, the checkpoint moves past it and
it is deleted. A publisher that closes leaves its journal behind unless the disk has confirmed the
whole recording. It is then recovered just as after a kill.
"""

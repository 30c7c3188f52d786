"""Writes what enters a Store into recordings, one file for each publisher.

A value passes through these, from the top:

    Backlog    queues it on the Store's thread, which must never wait for a disk
    Recorder   takes it on its own thread, and answers flushes, the journal and the user
    OpenFile   decides whether it is written loosely or sealed, and when the file is written anew
    Writer     packs it into a chunk, and keeps the file's tables
    Appender   appends the bytes, and knows how many of them the disk has confirmed

Loose and sealed chunks
-----------------------
A kill should lose little, so points are written several times a second. That makes small chunks
with a few points of many series, which are called loose. But a reader wants one series at a time,
in long columns that compress well. So once a few megabytes have gathered, the same points are
written again as one block for each series, which is called sealing. All other values, such as
histograms and frames, are sealed from the start.

A file is only appended to, so after a seal its loose chunks stay behind as waste. When the waste
has grown to half of what is worth keeping, and again at the end, the sealed chunks are copied into
a draft, which is renamed over the file. So each byte is copied only a few times, however long the
run. The same rewriting thins the frames of an automatic recording; see budget.py. Sealing and
rewriting only save space and time. If they fail, or there is no time left for them, the file is
still whole.

When a value counts as stored
-----------------------------
A value is first queued, then written, and at last stored. Written means only that the kernel has
it. That is enough to survive a kill, but a network disk or a quota may still refuse it, and says so
only at the next sync. So a value is stored once a sync that began after its write has succeeded.
Syncs happen every few seconds, and at once for a flush, which they answer. Until then, the Appender
keeps the chunks, so that it can write them again.

When time or room is short, series go before frames. After a failure, series stay in the backlog and
are tried again every second, while frames are left out. Whatever is left out is counted, and the
file's tallies say how many values there were, so that a reader knows that it lacks some.

Some mounts of object stores cannot sync a file without ending it; see disks.py. There, nothing is
stored before the file is closed, and a flush is answered as soon as its values are written.

When the journal may go
-----------------------
A publisher's journal holds its newest points in shared memory, where they outlive a kill. It may
drop a stretch of them only when `Recorder.has_series` says that they are stored. The recorder also
notes in the journal how many bytes of the file are stored, so that recovery knows what to trust.

The whole journal goes only if the file got its end, the disk confirmed that in time, and the
journal has no point that the file may lack. Otherwise it stays, and the warning at exit says so.
The next job or reader on the host then cuts the file at any hole after its stored part, and adds
the journal's points, summary and outcome; see tail.py. The exception is a recording whose directory
could not be written at all, since there is nothing to add them to.
"""

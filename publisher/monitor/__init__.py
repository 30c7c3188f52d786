"""The monitor, which watches one process from the inside, apart from any Publisher.

It only reports facts: where the threads are and what they wait for, the numbers of collectives,
what was printed, and how the process ended. Readers draw the conclusions.

    boot/sitecustomize.py   decides, under `plotcast run`, whether a new Python is watched
    process.py              starts the watching, and follows the process through forks and its exit
    monitor.py              the Monitor: its facts, its thread, and who carries the facts away
    sampler.py              samples the stacks, for stillness.py, shares.py and profiling.py
    punctual.py             wakes it on time, so that the samples are fair
    collectives.py          reads PyTorch's numbers, and kernel.py the kernel's
    children.py             samples a loader's workers
    capture.py, native.py   keep what Python prints, and what native code writes to stderr
    exits.py                reads how the process ends

An open Publisher sends the facts with its plots. Where there is none, a helper process called the
*agent* does, as a *stand-in* for the Publisher that the process lacks; see publisher/agent.py.

A watched job must be the same job. If numpy were imported before the script's first line, it would
ignore the script's OMP_NUM_THREADS. So nothing here imports a third-party package, and all facts
are plain data. Nothing imports `threading` either: the monitor's thread is not one that the job can
list or join. This module stays empty, since a job's children import it too.
"""

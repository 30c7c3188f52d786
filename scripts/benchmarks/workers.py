"""The benchmarks of many workers and large frames, by name."""

from benchmarks import descriptors, many_workers, memory

BENCHMARKS = {
    "workers": many_workers.subscriber,
    "workers-drawn": many_workers.headless,
    "workers-growth": many_workers.growth,
    "descriptors": descriptors.per_worker,
    "memory": memory.large_image,
}

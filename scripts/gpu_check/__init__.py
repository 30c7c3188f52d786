"""What plotcast assumes of CUDA, NCCL and NVML, tried on a real GPU.

`probes` has small jobs that note facts, `bench` runs them, and `checks` holds the facts against
the assumptions. `devices` lets a CPU with gloo stand in for the GPU, to rehearse all of that,
and `simulated_cuda` gives it a stream.
"""

"""Sampler Lab beside its peers, in one run: `python -m benchmarks`."""

"""The mathematics of sampling: candidates in, candidates out. One sampler family a file."""

"""The kernels: a ladder of techniques for each problem, and the finished calls."""

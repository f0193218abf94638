"""Timing on the GPU, sweeps over sizes, and the recordings that stand in where there is no GPU."""

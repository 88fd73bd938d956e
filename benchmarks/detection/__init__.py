"""Benchmarks of the task `boxes`."""

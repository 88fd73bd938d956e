"""Bringing object detectors into a pool."""

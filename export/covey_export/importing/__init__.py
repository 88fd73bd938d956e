"""Bringing users' own models into a pool."""

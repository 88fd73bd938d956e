"""Measuring the live fleet on labelled data."""

"""Choosing and combining classifiers."""

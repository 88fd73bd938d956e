"""Searching among subsets of members, whatever they predict."""

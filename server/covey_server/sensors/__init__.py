"""Cameras that the coordinator watches, the sensors on them, and their events."""

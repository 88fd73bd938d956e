"""Sensors on recorded clips: what they find, and what they cost."""

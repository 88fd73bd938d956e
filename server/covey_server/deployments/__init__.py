"""A pool on the fleet: its policy and its generations."""

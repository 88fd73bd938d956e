"""The coordinator's process: starting, leading and stopping."""

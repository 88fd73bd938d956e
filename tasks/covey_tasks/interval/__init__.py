"""The task kind `interval`: bounds on a number."""

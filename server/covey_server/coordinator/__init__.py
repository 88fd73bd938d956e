"""The active coordinator: when a process is it, and what it is made of."""

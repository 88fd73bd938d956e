"""The coordinator's process: starting, serving HTTP and stopping."""

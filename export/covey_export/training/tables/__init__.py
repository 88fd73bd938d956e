"""Training small perceptrons on a table."""

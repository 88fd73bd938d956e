"""Where `covey predict` sends its answers."""

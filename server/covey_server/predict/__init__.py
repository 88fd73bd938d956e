"""From an input to an answer."""

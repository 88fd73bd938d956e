"""Pictures, as an input kind."""

"""The rows of a table, as an input kind."""

"""The files that `covey study` reads and writes."""

"""One module for each place that results are sent to."""

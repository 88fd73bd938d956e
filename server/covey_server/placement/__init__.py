"""Which device holds which member."""

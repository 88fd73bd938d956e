"""Training: `pipeline.py` has the steps, and a folder for each kind of input has its fitting."""

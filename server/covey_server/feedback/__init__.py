"""Getting better with use: the history, its labels, retraining and rolling out."""

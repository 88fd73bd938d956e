"""Fitting heads on the features of frozen backbones. Arrays in, arrays out."""

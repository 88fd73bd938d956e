"""Sounds: a file becomes windows of mono samples. The spectrum is taken inside each member."""

"""Scoring, fusing and choosing detectors.

A picture's boxes are rows of left, top, right, bottom, then a score and a class. Its true boxes
have, in place of the score, 1 for a region that counts neither way, such as a crowd.
"""

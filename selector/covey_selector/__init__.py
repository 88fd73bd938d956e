"""Choosing and combining ensemble members, on plain arrays. Nothing here does I/O.

Shapes: M members, N samples, C classes. `probabilities` is M×N×C and `labels` is N.
"""

from covey_selector.classes.selection import METHODS, select
from covey_selector.classes.voting import soft_vote
from covey_selector.search.choice import Selection

__all__ = ["METHODS", "Selection", "select", "soft_vote"]

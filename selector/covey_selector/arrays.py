"""What all of the selector shares."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

TINY = 1e-12
"""The floor under a probability before its logarithm: stored scores hold exact zeros."""

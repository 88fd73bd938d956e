"""Choosing the clips that score members and set the threshold for `unfamiliar`."""

import numpy as np

from covey_core.arrays import Array
from covey_selector.heads.groups import near_duplicates

_SHARE = 0.15
_NEAR_IN_SPECTRUM = 0.05  # joins about half of the clips that were cut from one recording


def hold_out(log_mels: Array, owners: Array, labels: Array, seed: int) -> Array:
    """Mark a share of each class, in whole groups of near duplicates.

    A clip whose twin trains would seem more familiar than new sounds do. A group of more than
    twice the share stays in training, unless it is its class's smallest.
    """
    shapes = np.zeros((len(labels), log_mels.shape[2]))
    np.add.at(shapes, owners, log_mels.mean(axis=1))
    shapes -= shapes.mean(axis=1, keepdims=True)
    groups = near_duplicates(shapes, labels, _NEAR_IN_SPECTRUM)
    generator, held = np.random.default_rng(seed), np.zeros(len(labels), dtype=bool)
    for label in np.unique(labels):
        names, sizes = np.unique(groups[labels == label], return_counts=True)
        wanted = max(1, round(_SHARE * sizes.sum()))
        most = max(min(2 * wanted, sizes.sum() // 2), sizes.min())
        order = generator.permutation(np.flatnonzero(sizes <= most))
        drawn = min(int(np.searchsorted(np.cumsum(sizes[order]), wanted)) + 1, len(names) - 1)
        held |= np.isin(groups, names[order[:drawn]])
    return held

"""Dividing samples between selection and calibration."""

from dataclasses import replace

from covey_core.arrays import Array
from covey_core.datasets.labelled import Inputs
from covey_core.pool.samples import Samples
from covey_selector.heads.groups import random_groups


def split_by_group(inputs: Inputs, labels: Array, groups: Array, seed: int) -> Samples:
    """Calibration takes whole groups of near duplicates, at random."""
    samples = Samples.split(inputs, labels, seed)
    calibration = random_groups(groups, int(samples.calibration.sum()), seed + 1)
    return replace(samples, calibration=calibration, groups=groups)

"""Making a member's input of the files that were sent in its place.

The decoder is imported only once a member needs it.
"""

import logging

from covey_core.arrays import Array
from covey_core.errors import CoveyError
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol

log = logging.getLogger("covey.agent")


def passes_trial(shipment: pb.Shipment) -> bool:
    """Whether this device's decoder gives the very bytes that the coordinator's does."""
    if not shipment.trial.data:
        return False
    try:
        from covey_core.inputs.picture.packing import digest

        if digest(shipment.trial.recipe, shipment.trial.data) == shipment.trial_sha256:
            return True
        cause = "its Pillow decodes differently from the coordinator's"
    except (ImportError, CoveyError) as error:
        cause = str(error)
    log.warning("This device will be sent pixels, which is slower than JPEGs: %s.", cause)
    return False


def count_of(batch: pb.Batch) -> int:
    return len(batch.files.data) or batch.input.shape[0]


def inputs_of(batch: pb.Batch) -> list[Array]:
    """The input of the batch's member, and of each further one."""
    if not batch.files.data:
        return [protocol.from_tensor(batch.input)] * (1 + len(batch.further))
    from covey_core.inputs.picture.packing import unpack_each

    recipes = [batch.files.recipe, *(part.recipe for part in batch.further)]
    distinct = list(dict.fromkeys(recipes))
    tensors = dict(zip(distinct, unpack_each(distinct, batch.files.data), strict=True))
    return [tensors[recipe] for recipe in recipes]

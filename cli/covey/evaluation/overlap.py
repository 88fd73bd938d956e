"""Whether the data is what the pool learnt from, on which its figures would flatter it."""

from collections.abc import Sequence
from typing import Any

from covey.client import Client
from covey_core.datasets.labelled import Inputs
from covey_core.errors import NotFound
from covey_core.inputs.base import InputKind
from covey_core.pool.parts import fingerprint

_MOST_CHECKED = 300
_CHANCE_SHARE = 0.01  # new data holds a stray copy now and then


def warning(
    client: Client, kind: InputKind[Any], inputs: Inputs, sent: Sequence[int]
) -> str | None:
    try:
        known = client.request("GET", "/v1/ensemble/fingerprints")
    except NotFound:  # an older coordinator
        return None
    checked = [inputs[index] for index in sent[:: -(-len(sent) // _MOST_CHECKED)]]
    stored = (kind.samples.compact(each) if isinstance(each, bytes) else each for each in checked)
    prints = list(map(fingerprint, stored))
    for key, what in (
        ("training", "were used to train the pool"),
        ("samples", "are the pool's own samples, so the others may have trained it"),
    ):
        count = sum(map(set(known[key]).__contains__, prints))
        if count > _CHANCE_SHARE * len(prints):
            return (
                f"{count:,} of {len(prints):,} {kind.noun}s checked {what}. These figures flatter "
                "it: measure on data that it has never seen."
            )
    return None

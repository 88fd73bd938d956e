"""Features of an untaught pool's inputs, by which the coordinator picks those to label first."""

import numpy as np

from covey_core.errors import CoveyError
from covey_core.inputs.kinds import kind_of
from covey_core.retraining import Described, DescribingOrder
from covey_export.training.heads import hub
from covey_export.training.heads.features import features_of
from covey_export.training.pipeline import TRAINERS
from covey_export.training.refitting import is_readable
from covey_selector.novelty import unit


def describe_inputs(order: DescribingOrder) -> Described:
    """An order with no inputs only downloads every default backbone, ahead of the teaching."""
    trainer = TRAINERS[kind_of(order.spec).tag]
    if not order.inputs:
        for source in trainer.default_backbones:
            hub.model_folder(source.location)
    readable = [data for data in order.inputs if is_readable(data, order.spec)]
    if not readable:
        return Described("", [b""] * len(order.inputs))
    source = trainer.default_backbones[0]
    try:
        backbone = trainer.backbone(source, readable, lambda _: None)
    except CoveyError as error:
        raise CoveyError(f"The backbone {source} cannot be had. {error}") from error
    features = unit(features_of([backbone], readable)[backbone.name]).astype(np.float16)
    found = dict(zip(readable, map(bytes, features), strict=True))
    return Described(backbone.sha256, [found.get(data, b"") for data in order.inputs])

"""The coordinator's answers as typed values. Fields that a later coordinator adds are ignored."""

from typing import Any

from msgspec import Struct


class Missing(Struct, frozen=True):
    member: str
    device: str | None
    reason: str


class Ranked(Struct, frozen=True):
    label: str
    index: int
    probability: float


class Box(Struct, frozen=True):
    """`box` is left, top, right and bottom, in pixels of the upright picture."""

    label: str
    confidence: float
    box: tuple[float, float, float, float]
    voters: tuple[str, ...]


class Prediction(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    """A classifier pool fills `label` to `label_set`, an interval pool `lower` to `coverage`."""

    label: str | None = None
    index: int | None = None
    confidence: float | None = None
    probabilities: tuple[float, ...] = ()
    entropy: float | None = None
    disagreement: float | None = None
    unfamiliar: bool | None = None
    novelty: float | None = None
    sure: bool | None = None
    top: tuple[Ranked, ...] = ()
    label_set: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    thresholds: tuple[float, ...] = ()
    lower: float | None = None
    upper: float | None = None
    estimate: float | None = None
    coverage: float | None = None
    boxes: tuple[Box, ...] = ()
    generation: int
    voters: tuple[str, ...]
    missing: tuple[Missing, ...]
    degraded: bool
    votes: tuple[dict[str, Any], ...] = ()
    windows: tuple[dict[str, Any], ...] = ()
    similar: tuple[dict[str, Any], ...] | None = None
    id: str | None = None


class ServedPool(Struct, frozen=True):
    name: str
    input: dict[str, Any]
    task: dict[str, Any]
    ready: bool


class Voter(Struct, frozen=True):
    name: str
    devices: tuple[str, ...]


class Ensemble(Struct, frozen=True):
    generation: int
    method: str
    k: int
    members: tuple[Voter, ...]
    validation_accuracy: float | None
    degraded: bool
    task: dict[str, Any]
    input: dict[str, Any]
    mode: str = "all"

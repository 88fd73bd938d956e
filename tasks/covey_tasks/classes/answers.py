"""A classifier's answer: its fields, and how it reads."""

from collections.abc import Sequence
from typing import Annotated

from typing_extensions import NotRequired, TypedDict

from covey_tasks.answers import AnswerView, Novelty, Probabilities, Unfamiliar, flags_of
from covey_tasks.shown import UNFAMILIAR, Entity, Summary

UNFAMILIAR_ENTITY = Entity(
    "binary_sensor", "unfamiliar", "{{ 'ON' if value_json.unfamiliar else 'OFF' }}"
)


class Ranked(TypedDict):
    label: str
    index: int
    probability: float


class ClassVote(TypedDict):
    label: str
    index: int
    confidence: float
    probabilities: Probabilities


class ClassAnswer(ClassVote):
    entropy: Annotated[float, "Of the vote, in nats."]
    disagreement: Annotated[float, "The vote's entropy less its voters' mean entropy."]
    unfamiliar: Unfamiliar
    novelty: Novelty
    sure: Annotated[bool | None, "Whether the policy's `precision` holds for it; null without one."]
    top: NotRequired[list[Ranked]]
    label_set: NotRequired[list[str]]
    coverage: NotRequired[float]


class ClassView(AnswerView[ClassAnswer]):
    one_finding = True
    tensor_name = "probabilities"

    def summarise(self, answer: ClassAnswer) -> Summary:
        if not answer["label"]:
            return Summary("no answer", "no answer: the pool has no labels yet")
        label, confidence = answer["label"], answer["confidence"]
        others = [(other["label"], other["probability"]) for other in answer.get("top", [])[1:]]
        flags = flags_of(answer)
        parts = [", ".join(f"{n} ({p:.1%})" for n, p in [(label, confidence), *others]), *flags]
        if "label_set" in answer:
            labels = ", ".join(answer["label_set"])
            parts.append(f"one of {labels} at coverage {answer['coverage']}")
        return Summary(
            title=label,
            text="; ".join(parts),
            note="then " + ", ".join(f"{name} {p:.1%}" for name, p in others) if others else "",
            flags=flags,
            bar=(0, confidence),
            axis=(0, 1),
            figure=f"{confidence:.1%}",
            claim=label,
        )

    def as_tensor(self, answer: ClassAnswer) -> Sequence[float]:
        return answer["probabilities"]

    def columns(self, coverage: float | None) -> list[str]:
        plain = ["label", "confidence", "entropy", "disagreement", "unfamiliar"]
        return [*plain, "label_set", "coverage"] if coverage else plain

    def announced(self) -> Sequence[Entity]:
        attributes = ("time", "confidence", "degraded", "generation")
        share = {"unit_of_measurement": "%", "state_class": "measurement"}
        return (
            Entity("sensor", "label", "{{ value_json.label }}", attributes=attributes),
            Entity("sensor", "confidence", "{{ (100 * value_json.confidence) | round(1) }}", share),
            UNFAMILIAR_ENTITY,
        )

    def findings(self, answer: ClassAnswer) -> dict[str, float]:
        if not answer["probabilities"]:
            return {}
        return {UNFAMILIAR if answer["unfamiliar"] else answer["label"]: answer["confidence"]}

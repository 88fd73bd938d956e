"""A classifier's answer: its fields, and how it reads."""

from typing import Any

from covey_tasks.shown import Entity, Field, Summary
from covey_tasks.voting import Answer

FIELDS = {
    "label": Field(str),
    "index": Field(int),
    "confidence": Field(float),
    "probabilities": Field(list[float], "The mean over `voters`, one a class."),
    "entropy": Field(float, "Of the vote, in nats."),
    "disagreement": Field(float, "The vote's entropy less its voters' mean entropy."),
    "unfamiliar": Field(bool | None, "Null if the pool has no scores."),
    "novelty": Field(
        float | None,
        "How far the input lies from the known ones, in deviations above the usual. Null if no "
        "voter gives features.",
    ),
    "top": Field(list[dict[str, Any]], "Each has `label`, `index` and `probability`.", True),
    "label_set": Field(list[str], optional=True),
    "coverage": Field(float, optional=True),
}

ENTITIES = (
    Entity(
        "sensor",
        "label",
        "{{ value_json.label }}",
        attributes=("time", "confidence", "degraded", "generation"),
    ),
    Entity(
        "sensor",
        "confidence",
        "{{ (100 * value_json.confidence) | round(1) }}",
        {"unit_of_measurement": "%", "state_class": "measurement"},
    ),
    Entity("binary_sensor", "unfamiliar", "{{ 'ON' if value_json.unfamiliar else 'OFF' }}"),
)


def summarise(answer: Answer) -> Summary:
    label, confidence = answer["label"], answer["confidence"]
    others = [(other["label"], other["probability"]) for other in answer.get("top", [])[1:]]
    flags = tuple(flag for flag in ("unfamiliar", "degraded") if answer.get(flag))
    parts = [", ".join(f"{n} ({p:.1%})" for n, p in [(label, confidence), *others]), *flags]
    if "label_set" in answer:
        parts.append(f"one of {', '.join(answer['label_set'])} at coverage {answer['coverage']}")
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

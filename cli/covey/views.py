"""The ensemble, the devices and times, as text for a terminal."""

import textwrap
from datetime import datetime
from typing import Any

from covey_core.names import printable
from covey_core.text import table

_WIDTH = 100


def ensemble_text(ensemble: dict[str, Any]) -> str:
    if not ensemble["members"]:  # an untaught pool
        return "\n".join(map(_wrapped, ensemble["warnings"]))
    title = f"Generation {ensemble['generation']}" if "generation" in ensemble else "Would choose"
    line = f"{title}: {', '.join(m['name'] for m in ensemble['members'])}"
    line += f" ({ensemble['method']}, k = {ensemble['k']})"
    line += f", {ensemble['quality']}" if ensemble.get("quality") else ""
    lines = [line]
    if stages := ensemble.get("stages"):
        shares = ", ".join(f"{stage['member']} {stage['settles']:.0%}" for stage in stages)
        lines.append(f"Inputs settled by each stage: {shares}.")
    if precision := ensemble.get("precision"):
        lines.append(precision["text"])
    lines += [f"Warning: {warning}" for warning in ensemble["warnings"]]
    able = sum(bool(member.get("devices")) for member in ensemble["members"])
    if ensemble.get("degraded") and able < ensemble["k"]:
        lines.append(f"Degraded: only {able} of {ensemble['k']} members can vote.")
    return "\n".join(map(_wrapped, lines))


def clock_text(moment: float | None) -> str | None:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}" if moment else None


def _wrapped(line: str) -> str:
    return textwrap.fill(
        line, _WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )


def rollout_text(result: dict[str, Any]) -> str:
    comparison = result["comparison"] or {}
    lines = [comparison["text"]] if comparison else []
    if examples := comparison.get("examples", [])[:10]:
        rows = [[printable(each[key], 40) for key in ("label", "old", "new")] for each in examples]
        lines.append(table(["label", "was", "would be"], rows))
    if result.get("ensemble"):
        return "\n".join([*lines, ensemble_text(result["ensemble"])])
    outcome = "Nothing was changed" if result["state"] == "compared" else "It waits for a device"
    return "\n".join([*lines, f"{outcome}. These would vote: {', '.join(result['members'])}."])


def devices_text(devices: list[dict[str, Any]], by_pool: bool = False) -> str:
    """A row for each member that a device holds. Its notes follow on lines of their own."""
    rows, notes = [], {}
    for device in devices:
        first, *others = (_members(device) if by_pool else None) or [device["member"]]
        for pool, names in device.get("further_members", {}).items():
            others += [f"{pool}: {name}" if by_pool else name for name in names]
        provider = (device["provider"] or "").removesuffix("ExecutionProvider") or None
        rows.append((device["name"], device["state"], first, device["latency_ms"], provider))
        rows += [("", "", member, "", "") for member in others]
        notes[len(rows)] = _note(device)
    lines = []
    header = ["device", "state", "member", "latency ms", "provider"]
    for number, line in enumerate(table(header, rows).split("\n")):
        lines.append(line)
        if note := notes.get(number):
            lines.append(_wrapped(f"  {note}"))
    return "\n".join(lines)


def _members(device: dict[str, Any]) -> list[str]:
    held = device["members"]
    voting = device.get("voting_for", held) if device["state"] == "voting" else held
    return [
        f"{pool}: {member}" if pool in voting else f"{pool}: {member} (not voting)"
        for pool, member in held.items()
    ]


def _note(device: dict[str, Any]) -> str:
    notes = [device["problem"], device["hardware"].get("warning")]
    if loading := device["loading"]:
        share = (
            f" {loading['received'] / loading['size']:.0%}"
            if loading["phase"] == "downloading"
            else ""
        )
        notes.insert(0, f"{loading['phase']} {loading['member']}{share}")
    if temperature := device["hardware"].get("temperature_c"):
        notes.append(f"{temperature} °C")
    return "; ".join(filter(None, notes))

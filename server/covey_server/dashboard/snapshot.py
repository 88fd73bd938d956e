"""The fleet at one moment, as the page shows it. This runs on the event loop, so it is cheap."""

import time
from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np

from covey_core import __version__
from covey_core.errors import Conflict
from covey_server import metrics
from covey_server.coordinator.assembly import Active
from covey_server.coordinator.served import Served
from covey_server.dashboard.pool_views import curves_key
from covey_server.deployments.generation import Generation
from covey_server.devices.registry import Registry
from covey_server.predict.tally import Tally
from covey_server.storage.records import Loss
from covey_tasks.voting import conformal_quantile

_GENERATIONS_SHOWN = 50
_DRIFT_ANSWERS, _DRIFT_FEWEST = 50, 20
_DRIFT_SHARE = 0.25  # as for the alert CoveyDrift
# Any caller sees what a device does. What it is, and the text of its errors, is for the admin.
_FOR_CALLERS = ("name", "state", "member", "members", "loading", "latency_ms")


def take(active: Active, served: Served | None, admin: bool) -> dict[str, Any]:
    """`served` is the chosen pool, or None if there is no pool at all."""
    registry = active.registry
    devices = registry.views()
    return {
        "version": __version__,
        "time": time.time(),
        "admin": admin,
        "needs_key": bool(active.settings.api_keys),
        "max_body_bytes": active.settings.limits.body_bytes,
        "timeout": registry.serving.timeout,
        "events": _events(registry) if admin else [],
        "devices": devices if admin else [_for_callers(device) for device in devices],
        "pools": [_standing(each, admin) for each in active.served.values()],
        **(_chosen(served, admin) if served else {"pool": None}),
    }


def _chosen(served: Served, admin: bool) -> dict[str, Any]:
    deployment, ranking = served.deployment, served.deployment.ranking
    policy, earlier = served.policies.stack[-1], served.policies.earlier
    return {
        "ready": deployment.can_answer(),
        "pool": {
            "name": deployment.title,
            "version": ranking.pool.version,
            "members": len(ranking.order),
            "scored": ranking.pool.is_scored,
            "measure": ranking.task.selector.measure,
            "input": {
                "noun": ranking.kind.noun,
                "accept": ranking.kind.display.accept,
                "timed": ranking.kind.timed,
                "fields": ranking.kind.display.fields(ranking.pool.input),
            },
            "teachable": ranking.task.teacher is not None,
            "has_history_labels": ranking.pool.has_history_labels,
            "untaught": ranking.pool.is_untaught,
            "promises": ranking.task.voting.promises_precision,
            "methods": ranking.task.selector.methods,
            "curves": curves_key(ranking),
        },
        "policy": {
            "id": policy.id,
            "method": policy.method,
            "k": policy.k,
            "size": ranking.k,
            "precision": policy.precision,
        },
        "rollback": earlier and {"method": earlier.method, "k": earlier.k, "pool": earlier.pool},
        "pending": deployment.serving is not ranking,
        "kept": served.history.status() if admin and served.history else None,
        "retraining": served.retraining.last if admin and served.retraining else None,
        "ensemble": deployment.ensemble(times=True) if deployment.generation else None,
        "history": [
            {
                "generation": record.number,
                "members": record.names,
                "method": record.policy.method,
                "reason": record.reason,
                "started": record.started,
            }
            for record in list(reversed(deployment.history))[:_GENERATIONS_SHOWN]
        ],
        "traffic": _traffic(served.service.tally),
    }


def _standing(served: Served, admin: bool) -> dict[str, Any]:
    """What the page shows of every pool, whichever is chosen."""
    deployment = served.deployment
    ranking, generation = deployment.ranking, deployment.generation
    voters = generation.voters_ready() if generation else 0
    planned = deployment.plan if deployment.planned_for is ranking else None
    devices = deployment.registry.devices.values()
    return {
        "name": deployment.title,
        "noun": ranking.kind.noun,
        "task": ranking.task.kind,
        "untaught": ranking.pool.is_untaught,
        "learning": ranking.pool.is_untaught and served.is_learning,
        "ready": deployment.can_answer(),
        "recovering": not deployment.can_answer()
        and deployment.may_answer_soon()
        and not deployment.failure(),
        "drift": _drift(served.service.tally) if admin else None,
        "refusal": generation and _refusal(generation),
        "degraded": bool(generation and voters < generation.record.k),
        "voters": voters,
        "size": ranking.k,
        "quorum": deployment.quorum,
        "voting": [d.name for d in devices if (post := d.posts.get(deployment.name)) and post.role],
        "no_room": deployment.failure() if planned and planned.no_room else None,
        "failure": deployment.failure() if admin else None,
        "generation": generation.record.number if generation else 0,
        "policy": ranking.policy.id,
    }


def _events(registry: Registry) -> list[dict[str, Any]]:
    """What befell devices, newest first. A loss is stored, and says more than its plain event."""
    losses = registry.losses.latest
    told = {f"{loss.device} {loss.what}" for loss in losses}
    events = [event for event in registry.events if event["text"] not in told]
    events += [{"time": loss.time, "text": _loss_text(loss), "bad": True} for loss in losses]
    return sorted(events, key=itemgetter("time"), reverse=True)[:_GENERATIONS_SHOWN]


def _loss_text(loss: Loss) -> str:
    sentences = [f"{loss.device} {loss.what}."]
    for held in loss.held:
        member = f"{held.member} of {held.pool}"
        if not held.voting:
            sentences.append(f"It stood by with {member}.")
        elif held.successor:
            successor = f"{held.successor} took over, with {held.successor_member}"
            sentences.append(f"It voted with {member}; {successor}.")
        else:
            sentences.append(f"It voted with {member}; no device has taken over.")
    return " ".join(sentences)


def _drift(tally: Tally) -> dict[str, int] | None:
    """The latest answers, if far more of them are unfamiliar than false alarms would explain."""
    latest = tally.latest(_DRIFT_ANSWERS, since=time.time() - 3600)
    if latest.answers >= _DRIFT_FEWEST and latest.unfamiliar > _DRIFT_SHARE * latest.answers:
        return {"answers": latest.answers, "unfamiliar": latest.unfamiliar}
    return None


def _refusal(generation: Generation) -> str | None:
    """Why every plain request fails, if the pool is too small for the coverage that it promises."""
    pool, coverage = generation.ranking.pool, generation.task.voting.usual_coverage
    try:
        if coverage:
            count = len(pool.calibration.labels) if pool.is_scored else 0
            conformal_quantile(np.zeros(count), coverage)
    except Conflict as error:
        return str(error)
    return None


def _for_callers(device: dict[str, Any]) -> dict[str, Any]:
    hardware = {k: v for k, v in device["hardware"].items() if k == "temperature_c"}
    view = {name: device[name] for name in _FOR_CALLERS}
    if device["further_members"]:
        view["further_members"] = device["further_members"]
    return {**view, "hardware": hardware}


def _traffic(tally: Tally) -> dict[str, Any]:
    """Totals since the start; the page takes their differences."""
    return {
        "requests": tally.statuses.total(),
        "failed": tally.statuses.total() - tally.statuses[200],
        "bounds_ms": [1000 * bound for bound in metrics.SECONDS],
        "buckets": list(accumulate(tally.times.counts)),
    }

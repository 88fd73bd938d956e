"""The fleet at one moment, as the page shows it. This runs on the event loop, so it is cheap."""

import time
from typing import Any

import msgspec

from covey_core import __version__
from covey_server import metrics
from covey_server.app.leadership import Coordinator
from covey_server.dashboard.pool_views import curves_key

_GENERATIONS_SHOWN = 50
# Any caller sees what a device does. What it is, and the text of its errors, is for the admin.
_FOR_CALLERS = ("name", "state", "member", "loading", "latency_ms")


def take(coordinator: Coordinator, admin: bool) -> dict[str, Any]:
    fleet = coordinator.active.fleet
    choice, devices = fleet.choice, fleet.device_views()
    return {
        "version": __version__,
        "time": time.time(),
        "admin": admin,
        "needs_key": bool(coordinator.settings.api_keys),
        "ready": fleet.is_ready(),
        "pool": {
            "version": choice.pool.version,
            "members": len(choice.order),
            "scored": choice.pool.is_scored,
            "task": msgspec.to_builtins(choice.pool.task),
            "input": msgspec.to_builtins(choice.pool.members[0].input),
            "methods": choice.judge.methods,
            "curves": curves_key(choice),
        },
        "policy": {"method": choice.policy.method, "k": choice.policy.k, "size": choice.k},
        "ensemble": fleet.ensemble() if fleet.generation else None,
        "devices": devices if admin else [_for_callers(device) for device in devices],
        "history": [
            {
                "generation": record.number,
                "members": record.names,
                "method": record.policy.method,
                "reason": record.reason,
                "started": record.started,
            }
            for record in list(reversed(fleet.history))[:_GENERATIONS_SHOWN]
        ],
        "traffic": _traffic(),
    }


def _for_callers(device: dict[str, Any]) -> dict[str, Any]:
    hardware = {k: v for k, v in device["hardware"].items() if k == "temperature_c"}
    return {**{name: device[name] for name in _FOR_CALLERS}, "hardware": hardware}


def _traffic() -> dict[str, Any]:
    """Totals since the start; the page takes their differences."""
    counts = [s for family in metrics.REQUESTS.collect() for s in family.samples]
    times = [s for family in metrics.REQUEST_SECONDS.collect() for s in family.samples]
    buckets = [s for s in times if s.name.endswith("_bucket")]
    return {
        "requests": sum(s.value for s in counts),
        "failed": sum(s.value for s in counts if s.labels["status"] != "200"),
        "bounds_ms": [1000 * float(s.labels["le"]) for s in buckets[:-1]],
        "buckets": [s.value for s in buckets],
    }

"""Which deployment a path under `/v1/vision` means."""

from covey_server.coordinator.assembly import Active
from covey_server.coordinator.served import Served

VISION = "/v1/vision/"
DETECTION, LIST = f"{VISION}detection", f"{VISION}custom/list"
_USUAL_MODELS = ("ipcam-general", "ipcam-combined")  # CodeProject.AI's, which clients ask for


def detectors(active: Active) -> dict[str, Served]:
    """Those that answer with boxes."""
    return {
        name: served
        for name, served in active.served.items()
        if served.deployment.ranking.task.finder
    }


def pool_for(active: Active, path: str) -> Served | None:
    found = detectors(active)
    name = path.removeprefix(f"{VISION}custom/")
    if path == DETECTION or (name in _USUAL_MODELS and name not in found):
        return next(iter(found.values()), None)
    return found.get(name)


def failure_mark(path: str) -> dict[str, bool]:
    """DeepStack's callers look for `success` in every reply, whichever layer refuses them."""
    return {"success": False} if path.startswith(VISION) else {}

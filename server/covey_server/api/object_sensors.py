"""Checking the settings of a sensor that follows objects."""

import difflib
from collections.abc import Sequence

from covey_cameras.outputs.frigate import PREFIX
from covey_core.datasets.boxes.labels import places_among
from covey_core.errors import BadInput, NotFound
from covey_core.text import some
from covey_server.api.vision_pools import detectors
from covey_server.coordinator.assembly import Active
from covey_server.coordinator.served import Served

_GET_ONE = "Get one with `covey pool add detector yolox-nano`, and `covey deploy detector`."


def detector_and_labels(
    active: Active, camera: str, detector: str | None, objects: Sequence[str]
) -> tuple[str | None, tuple[str, ...]]:
    """The pool of detectors, if it needs one, and the labels as that spells them."""
    if camera.startswith(PREFIX):
        if detector:
            raise BadInput("Frigate finds this camera's objects itself. Leave out `detector`.")
        return None, tuple(dict.fromkeys(label.strip() for label in objects))
    served = detectors(active)
    title = detector or next(iter(served), "")
    if title not in served:
        lack = f"{title[:80]!r} is no pool of detectors." if title else "No detector is served."
        others = f"These are served: {some(list(served))}." if served else _GET_ONE
        raise NotFound(f"{lack} {others}", "unknown_pool")
    known = served[title].deployment.ranking.task.vocabulary()
    places = places_among(objects, known)
    if -1 in places:
        label = objects[places.index(-1)][:80]
        nearest = difflib.get_close_matches(label.lower(), known, 5, 0)
        raise BadInput(
            f"The pool {title} finds no {label!r}. The nearest of its {len(known)} labels are "
            f"{', '.join(nearest)}; GET /v1/ensemble?pool={title} lists them all.",
            "unknown_class",
        )
    return title, tuple(dict.fromkeys(known[place] for place in places))


def require_can_name(served: Served) -> None:
    ranking = served.deployment.ranking
    if ranking.kind.camera_refusal(cropped=True) or not ranking.task.answers.one_finding:
        raise BadInput(
            f"The pool {served.deployment.title} cannot name objects: that takes a classifier of "
            "pictures. Give a pool of detectors as `detector`."
        )

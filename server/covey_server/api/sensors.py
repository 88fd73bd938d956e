"""Sensors and their events, which any caller may read; and the admin's changes to sensors."""

import asyncio
import shlex
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict, Field

from covey_cameras import tracking
from covey_cameras.looks import gives_only_sound
from covey_cameras.regions import WHOLE
from covey_cameras.steadiness import USUAL_HOLD
from covey_core.class_names import loose, match_classes
from covey_core.errors import BadInput, Conflict
from covey_core.text import some
from covey_server.api import schemas
from covey_server.api.cameras import site_of
from covey_server.api.gateway import coordinator_of, json_response
from covey_server.api.object_sensors import detector_and_labels, require_can_name
from covey_server.coordinator.assembly import Active
from covey_server.coordinator.served import Served
from covey_server.feedback.table import Filter
from covey_server.sensors.records import SensorRecord

router = APIRouter(tags=["sensors"], responses=schemas.errors(404))


class SensorSettings(schemas.Strict):
    camera: str
    region: tuple[float, float, float, float] | None = Field(
        None, description="Left, top, right and bottom, as shares of the upright picture."
    )
    pool: str | None = Field(None, description="By default the sensor's own, or the default pool.")
    classes: list[Annotated[str, Field(max_length=300)]] | None = Field(
        None, description="Make an untaught pool of the sensor's name, with these classes."
    )
    hold: float | None = Field(
        None,
        ge=0,
        le=86_400,
        description=f"Seconds for a new answer ({USUAL_HOLD}), or for an object's absence (2).",
    )
    on: str | None = Field(None, description="The class that is `on` in Home Assistant.")
    objects: list[Annotated[str, Field(min_length=1, max_length=300)]] | None = Field(
        None, min_length=1, max_length=100, description="Follow the objects of these labels."
    )
    detector: str | None = Field(None, description="The pool that finds them; else the first.")


class Sensor(BaseModel):
    name: str
    state: str | None = Field(description="Null while it is unavailable; `problem` says why.")
    since: float | None = Field(description="Unix time.")
    confidence: float | None
    problem: str | None
    camera: str
    region: list[float] | None
    pool: str | None
    hold: float
    on: str | None
    classes: list[str]
    objects: list[str] | None = None
    detector: str | None = None
    count: int | None = Field(None, description="Of the objects that are there.")
    total: int | None = Field(None, description="Of those that have ever arrived.")
    last_name: str | None = None


class ChangedSensor(Sensor):
    notes: list[str]


class EventQuery(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    sensor: str | None = None
    since: float | None = Field(None, ge=0, le=1e11, description="Unix time.")
    limit: int = Field(100, ge=1, le=500)
    cursor: int | None = Field(None, ge=0, lt=2**63, description="The `next` of the page before.")


class Event(BaseModel):
    sensor: str
    time: float
    type: str
    state: str
    confidence: float | None
    pool: str
    id: str | None = Field(description="Of its frame in that pool's history, if it was kept.")
    object: int | None = Field(None, description="Its number, for `arrived` and `left`.")
    label: str | None = None
    name: str | None = None
    box: list[int] | None = Field(None, description="In pixels of the whole frame.")
    frigate_id: str | None = None


class Events(BaseModel):
    items: list[Event]
    next: str | None


@router.get("/v1/sensors", response_model=list[Sensor])
async def sensors(request: Request) -> Response:
    """Every sensor, with its state."""
    return json_response([each.view() for _, each in sorted(site_of(request).sensors.items())])


@router.get("/v1/sensors/{name}", response_model=Sensor)
async def sensor(request: Request, name: str) -> Response:
    """One sensor, with its state."""
    return json_response(site_of(request).sensor(name).view())


@router.get("/v1/events", response_model=Events)
async def events(request: Request, query: Annotated[EventQuery, Query()]) -> Response:
    """Changes of state, arrivals and departures, the newest first."""
    site = site_of(request)
    if query.sensor is not None:
        site.sensor(query.sensor)
    items, rest = await site.events.page(query.sensor, query.since, query.cursor, query.limit)
    return json_response({"items": items, "next": rest and str(rest)})


@router.put(
    "/v1/admin/sensors/{name:path}", response_model=ChangedSensor, responses=schemas.errors(409)
)
async def put_sensor(request: Request, name: str, body: SensorSettings) -> Response:
    """Add or replace a sensor. Its pool then keeps a history, even without --history."""
    return json_response(await asyncio.shield(_put(coordinator_of(request).active, name, body)))


@router.delete("/v1/admin/sensors/{name}", response_model=Sensor)
async def remove_sensor(request: Request, name: str) -> Response:
    """Remove a sensor and its events. Its pool stays, with its history."""
    return json_response(await asyncio.shield(site_of(request).remove_sensor(name)))


async def _put(active: Active, name: str, body: SensorSettings) -> dict[str, Any]:
    if body.objects:
        return await _put_for_objects(active, name, body, body.objects)
    if body.detector:
        raise BadInput("A detector needs `objects`: the labels to follow, such as bird.")
    old = active.site.sensors.get(name)
    active.site.check_sensor(SensorRecord(name, body.camera, "", body.region))
    if body.classes is None:
        served = active.find(body.pool or (old and old.record.pool) or _usual_pool(active, name))
    else:
        served = await _own_pool(active, name, body, body.classes)
    hold = USUAL_HOLD if body.hold is None else body.hold
    on = _checked_on(served, body)
    record = SensorRecord(name, body.camera, served.deployment.title, body.region, hold, on)
    notes = await _about_old_labels(served, old.record, record) if old else []
    return {**(await active.site.put_sensor(record)).view(), "notes": notes}


async def _put_for_objects(
    active: Active, name: str, body: SensorSettings, objects: Sequence[str]
) -> dict[str, Any]:
    """Its objects are named only if it is given a pool, or classes."""
    if body.on:
        raise BadInput("A sensor of objects is on while one is there. Leave out `on`.")
    hold = tracking.USUAL_HOLD if body.hold is None else body.hold
    record = SensorRecord(name, body.camera, "", body.region, hold, objects=tuple(objects))
    active.site.check_sensor(record)
    camera = active.site.cameras.get(body.camera)
    if camera and gives_only_sound(camera.record.source):
        raise BadInput(f"The camera {body.camera} gives sounds, which show no objects.")
    detector, labels = detector_and_labels(active, body.camera, body.detector, objects)
    record = replace(record, objects=labels, detector=detector)
    if body.classes is not None or body.pool:
        if body.classes is None:
            served = active.find(body.pool)
        else:
            served = await _own_pool(active, name, body, body.classes)
        require_can_name(served)
        record = replace(record, pool=served.deployment.title)
    return {**(await active.site.put_sensor(record)).view(), "notes": []}


def _usual_pool(active: Active, name: str) -> str:
    """The pool of the sensor's name, or the default one unless that was made for another sensor."""
    if name in active.served:
        return name
    deployment = active.default.deployment
    if deployment.title in active.site.sensors and deployment.ranking.pool.began_untaught:
        raise BadInput(
            f"The default pool belongs to the sensor {deployment.title}. Give this one --classes "
            "for a pool of its own, or name a pool with --pool."
        )
    return deployment.title


async def _own_pool(
    active: Active, name: str, body: SensorSettings, classes: Sequence[str]
) -> Served:
    """A new untaught pool; or the one that is there, if it has these classes."""
    if body.pool not in (None, name):
        raise BadInput("Give a sensor a pool that is there, or classes for a new one, not both.")
    if served := active.served.get(name):
        known = served.deployment.ranking.task.vocabulary()
        if not set(map(loose, classes)) <= set(map(loose, known)):
            raise Conflict(
                f"There is a pool {name} already, with the classes {some(known)}. Give the sensor "
                f"another name, or first run `covey undeploy {shlex.quote(name)}`."
            )
        return served
    _class_named(body.on, classes)  # a mistake must leave no pool behind
    camera = active.site.cameras.get(body.camera)
    listens = camera and gives_only_sound(camera.record.source)
    if listens and body.region:
        raise BadInput(f"The camera {body.camera} gives sounds, which have no region.")
    return await active.create(name, classes, "sound" if listens else "picture")


def _checked_on(served: Served, body: SensorSettings) -> str | None:
    """Refuses a pool that can make no such sensor. Gives `on` as the pool spells it."""
    title, ranking = served.deployment.title, served.deployment.ranking
    if refusal := ranking.kind.camera_refusal(cropped=bool(body.region)):
        raise BadInput(f"The pool {title} {refusal}.")
    classes = ranking.task.vocabulary()
    if not classes:
        raise BadInput(f"The pool {title} has no classes, so a sensor would have no state.")
    return _class_named(body.on, classes)


def _class_named(on: str | None, classes: Sequence[str]) -> str | None:
    try:
        return None if on is None else classes[match_classes([on], classes)[0]]
    except BadInput as error:
        text = f"`on` must be one of {some(classes)}; {str(on)[:80]!r} is not among them."
        raise BadInput(text, error.code) from error


async def _about_old_labels(served: Served, old: SensorRecord, new: SensorRecord) -> list[str]:
    same_view = (old.camera, old.region or WHOLE) == (new.camera, new.region or WHOLE)
    if same_view or old.pool != new.pool or served.history is None:
        return []
    count = await served.history.use(lambda table: table.count(*Filter(labelled=True).conditions()))
    return [
        f"The pool {new.pool} keeps what it has learnt, and its {count:,} labels, which show the "
        "old region. Until some frames of the new one are labelled, they may be unfamiliar. "
        f"`covey history --delete --labelled --pool {shlex.quote(new.pool)}` drops the old labels."
    ]

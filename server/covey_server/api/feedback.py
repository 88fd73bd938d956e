"""The admin's routes for the history, the review queue, labels and retraining."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt

from covey_core.class_names import match_classes
from covey_core.errors import BadInput, Conflict, CoveyError, NotFound
from covey_server.api import schemas
from covey_server.api.gateway import json_response, served_of
from covey_server.api.pools import RolloutBody
from covey_server.feedback import labels, review
from covey_server.feedback.history import History
from covey_server.feedback.retraining import Retraining
from covey_server.feedback.rollout import RolloutOptions
from covey_server.feedback.table import REVIEWED, UNLABELLED, Filter, HistoryTable, parse_id
from covey_tasks.shown import UNFAMILIAR

router = APIRouter(tags=["history"], responses=schemas.errors(404, 409))

_MOST_LABELS = 1000
# An input is a caller's bytes: a browser must not run it, whatever it is.
PRIVATE = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox",
}
_BYTES: dict[int | str, dict[str, Any]] = {200: {"content": {"*/*": {}}}}

Time = Annotated[float, Field(ge=0, le=1e11, description="Unix time.")]
Text = Annotated[str, Field(max_length=300, pattern=r"^[^\x00]*$")]


class Filters(schemas.Strict):
    since: Time | None = None
    until: Time | None = None
    label: Text | None = Field(None, description="The label given, or else a class answered.")
    unfamiliar: bool | None = None
    labelled: bool | None = None
    like: Text | None = Field(None, description="The near duplicates of the answer with this id.")
    pool: Text | None = Field(None, description="The pool's name, unless it is the default one.")


class Paging(Filters):
    limit: int = Field(50, ge=1, le=500)
    cursor: Text | None = None


class QueuePaging(Paging):
    wait: bool = Field(True, description="Wait while an untaught pool's queue is put in order.")


class Item(BaseModel):
    id: str
    time: float
    label: str | None
    other: bool = Field(description="It was marked as none of the classes.")
    right: bool | None
    unfamiliar: bool
    random: bool = Field(description="It is of the share that was drawn at random.")
    priority: float | None
    similar: int = Field(description="How many near duplicates are folded into it.")
    pool: str
    answer: dict[str, Any]


class Page(BaseModel):
    model_config = ConfigDict(extra="allow")

    items: list[Item]
    next: str | None


class SeenLabel(BaseModel):
    label: Text | None = None
    other: StrictBool = False


class Label(schemas.Strict):
    id: Text | StrictInt
    label: Text | StrictInt | StrictFloat | None = Field(None, description="Null takes it back.")
    new: StrictBool = Field(False, description="The class is one that the pool lacks.")
    other: StrictBool = Field(False, description="It is none of the classes.")
    was: SeenLabel | None = Field(None, description="Refuse the change if it is no longer so.")


class Job(BaseModel):
    model_config = ConfigDict(extra="allow")

    state: str
    started: float = Field(description="Unix time.")
    labels: int
    notes: list[str]
    comparison: dict[str, Any] | None


@router.get("/v1/admin/history", response_model=Page)
async def list_history(request: Request, query: Annotated[Paging, Query()]) -> Response:
    """Kept answers, newest first."""
    before = parse_id(query.cursor) if query.cursor else None

    def page(table: HistoryTable) -> dict[str, Any]:
        rows = table.page(_filter(request, table, query), before, query.limit + 1)
        items = list(map(table.view, rows[: query.limit]))
        return {"items": items, "next": items[-1]["id"] if rows[query.limit :] else None}

    return await _page(request, page)


@router.delete("/v1/admin/history")
async def delete_many(request: Request, query: Annotated[Filters, Query()]) -> dict[str, int]:
    """Delete the answers that fit. Labelled ones go only with `labelled=true`."""
    only = await history_of(request).use(lambda table: _filter(request, table, query))
    deleted = await history_of(request).delete(replace(only, labelled=bool(only.labelled)))
    if only.labelled:
        labels_changed(request)
    return {"deleted": deleted}


@router.get("/v1/admin/dashboard/count", include_in_schema=False)
async def count(request: Request, query: Annotated[Filters, Query()]) -> dict[str, int]:
    """How many answers fit, for the dashboard to say what a deletion would take."""

    def work(table: HistoryTable) -> dict[str, int]:
        fitting = _filter(request, table, query).conditions()
        states = {"labelled": REVIEWED, "unlabelled": UNLABELLED}
        return {name: table.count(*fitting, state, most=None) for name, state in states.items()}

    return await history_of(request).use(work)


@router.get("/v1/admin/history/{id}", response_model=Item)
async def one(request: Request, id: str) -> Response:
    """One kept answer."""
    item = await history_of(request).use(lambda table: table.view(table.one(parse_id(id))))
    return json_response(item, headers=PRIVATE)


@router.delete("/v1/admin/history/{id}")
async def delete_one(request: Request, id: str) -> dict[str, int]:
    """Delete one answer, with its input and label."""
    deleted = await history_of(request).delete(parse_id(id))
    labels_changed(request)
    return {"deleted": deleted}


@router.get("/v1/admin/history/{id}/input", response_class=Response, responses=_BYTES)
async def kept_input(request: Request, id: str) -> Response:
    """The picture, sound or row."""
    data, kind = await _input(request, id), served_of(request).service.kind
    return Response(data, 200, PRIVATE, await asyncio.to_thread(kind.display.media_type, data))


@router.get("/v1/admin/history/{id}/thumbnail", response_class=Response, responses=_BYTES)
async def thumbnail(
    request: Request, id: str, side: Annotated[int, Query(ge=16, le=1024)] = 320
) -> Response:
    """A small PNG of the input, if it can be drawn."""
    data, kind = await _input(request, id), served_of(request).service.kind
    if png := await asyncio.to_thread(kind.display.thumbnail, data, side):
        return Response(png, 200, PRIVATE, "image/png")
    raise NotFound(f"A {kind.noun} has no thumbnail. Ask for its input.")


@router.get("/v1/admin/history/{id}/playable", response_class=Response, responses=_BYTES)
async def playable(request: Request, id: str) -> Response:
    """The input in a form that every browser plays, if it is one that is played."""
    data, served = await _input(request, id), served_of(request)
    if found := await asyncio.to_thread(served.service.kind.display.playable, data):
        return Response(found[1], 200, PRIVATE, found[0])
    raise NotFound(f"A {served.service.kind.noun} is not played. Ask for its input.")


@router.get("/v1/admin/review", response_model=Page)
async def queue(request: Request, query: Annotated[QueuePaging, Query()]) -> Response:
    """Answers without a label, most worth labelling first; and the live accuracy so far."""
    self_teaching = served_of(request).self_teaching
    if self_teaching and query.wait and not query.cursor:
        await self_teaching.in_order()
    teaching = await self_teaching.status() if self_teaching else None
    ranking = served_of(request).deployment.serving
    teacher = labels.teacher_of(ranking.task)

    def page(table: HistoryTable) -> dict[str, Any]:
        return {
            **review.page(table, _filter(request, table, query), query.cursor, query.limit),
            "classes": teacher.offered(partial(labels.used, table)),
            "teaching": teaching,
            "waiting": review.waiting(table),
            "labelled": table.count(REVIEWED),
            "accuracy": review.live_accuracy(table, ranking.pool.version),
        }

    return await _page(request, page)


@router.post("/v1/admin/labels", response_model=Page)
async def give_labels(
    request: Request, body: Annotated[list[Label], Body(min_length=1, max_length=_MOST_LABELS)]
) -> Response:
    """Label answers: all of these or, if one is wrong, none. They are stored before the reply."""
    history, task = history_of(request), served_of(request).deployment.ranking.task
    changes = []
    for each in body:
        if "label" not in each.model_fields_set and not each.other:
            raise BadInput(f"{str(each.id)[:40]} has no `label`. To take one back, give null.")
        text = None if each.label is None else str(each.label)
        was = (each.was.label, each.was.other) if each.was else None
        changes.append(labels.LabelChange(parse_id(each.id), text, each.new, each.other, was))
    items = await asyncio.shield(
        history.use(lambda table: labels.give(table, history, task, changes))
    )
    if any(each.label is None and not each.other for each in changes):
        history.may_have_room()
    labels_changed(request)
    return json_response({"items": items, "next": None})


@router.post("/v1/admin/retrain", status_code=202, response_model=Job)
async def retrain(request: Request, body: RolloutBody | None = None) -> Response:
    """Start to learn from the labels. The result serves unless it is clearly worse."""
    options = RolloutOptions(body.dry_run, body.force) if body else RolloutOptions()
    if not options.dry_run and (self_teaching := served_of(request).self_teaching):
        await self_teaching.make_way()
    return json_response(await _retraining(request).start(options), 202)


@router.get("/v1/admin/retrain", response_model=Job)
async def retraining(request: Request) -> Response:
    """How far the last retraining has come, and its comparison."""
    return json_response(await _retraining(request).status())


async def _page(request: Request, read: Callable[[HistoryTable], dict[str, Any]]) -> Response:
    found = await history_of(request).use(read)
    return json_response({**found, "history": history_of(request).status()}, headers=PRIVATE)


def _filter(request: Request, table: HistoryTable, query: Filters) -> Filter:
    """A class is found however its case is typed."""
    label, task = query.label, served_of(request).deployment.ranking.task
    like = parse_id(query.like) if query.like else None
    only = Filter(query.since, query.until, None, query.unfamiliar, query.labelled, like)
    if label is None:
        return only
    if teacher := task.teacher:
        with suppress(CoveyError):
            return replace(only, label=teacher.parse(label, partial(labels.used, table), False))
        typed = Filter(label=label)
    else:
        names = [*task.vocabulary(), UNFAMILIAR]
        with suppress(CoveyError):
            return replace(only, finding=names[match_classes([label], names)[0]])
        typed = Filter(finding=label.strip())
    if not table.count(*typed.conditions()):  # nor one that was rolled back
        raise BadInput(f"No class, and no kept answer, is {label!r}.", "unknown_class")
    return replace(only, label=typed.label, finding=typed.finding)


async def _input(request: Request, number: str) -> bytes:
    history = history_of(request)
    row = await history.use(lambda table: table.one(parse_id(number)))
    return await asyncio.to_thread(history.input_of, row)


def labels_changed(request: Request) -> None:
    if self_teaching := served_of(request).self_teaching:
        self_teaching.labels_changed()


def history_of(request: Request) -> History:
    return _retraining(request).history


def _retraining(request: Request) -> Retraining:
    if retraining := served_of(request).retraining:
        return retraining
    raise Conflict("This coordinator keeps no history. Start it with --history.", "history_off")

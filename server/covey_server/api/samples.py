"""The admin's routes for a pool's own samples: the doubtful ones, and correcting a label."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field, StrictFloat, StrictInt

from covey_server.api import schemas
from covey_server.api.feedback import PRIVATE, Text, history_of, labels_changed
from covey_server.api.gateway import json_response, served_of
from covey_server.deployments.samples import Sample, index_of, look_of
from covey_server.feedback import corrections

router = APIRouter(tags=["history"], responses=schemas.errors(404, 409))


class SampleView(BaseModel):
    sample: str = Field(description="Its id, which is the same in every version of the pool.")
    file: str | None = Field(description="Its path in the data, or its id in the history.")
    label: str


class ShownSample(SampleView):
    thumbnail: str | None = Field(None, description="A PNG, in base64.")
    fields: dict[str, Any] | None = Field(None, description="For a row, in place of that.")


class SuspectView(SampleView):
    likely: str = Field(description="The label that the scores favour.")
    doubt: float = Field(description="From 0 to 1.")
    twin: str | None = Field(description="The file of the same input under another label.")


class Suspects(BaseModel):
    suspects: list[SuspectView]
    waiting: int = Field(description="How many there are in all.")


class Correction(schemas.Strict):
    label: Text | StrictInt | StrictFloat


@router.get("/v1/admin/review/suspects", response_model=Suspects)
async def suspects(request: Request, limit: Annotated[int, Query(ge=1, le=500)] = 50) -> Response:
    """The pool's labels that its scores most doubt, but for those corrected or confirmed."""
    served = served_of(request)
    ranking = served.deployment.serving
    found = await asyncio.to_thread(lambda: index_of(ranking).suspects(ranking.pool))
    reviewed = await served.history.use(corrections.reviewed_samples) if served.history else {}
    waiting = [suspect for suspect in found if suspect["sample"] not in reviewed]
    return json_response({"suspects": waiting[:limit], "waiting": len(waiting)}, headers=PRIVATE)


@router.get("/v1/admin/samples/{sample}", response_model=ShownSample)
async def show(request: Request, sample: str) -> Response:
    """One of the samples that `explain` or the audit names."""
    found, ranking = await _find(request, sample), served_of(request).deployment.serving
    look = await asyncio.to_thread(look_of, ranking, found.sent)
    return json_response(found.view() | look, headers=PRIVATE)


@router.put("/v1/admin/samples/{sample}", response_model=SampleView)
async def correct(request: Request, sample: str, body: Correction) -> Response:
    """Correct or confirm its label. The next retraining learns that, from the history."""
    history, ranking = history_of(request), served_of(request).deployment.ranking
    found = await _find(request, sample)
    label = await asyncio.shield(corrections.correct(history, ranking, found, str(body.label)))
    labels_changed(request)
    return json_response(found.view() | {"label": label})


async def _find(request: Request, sample: str) -> Sample:
    index = await asyncio.to_thread(index_of, served_of(request).deployment.serving)
    return index.find(sample)

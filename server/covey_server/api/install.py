"""The route from which a blank device installs its agent."""

from fastapi import APIRouter, Response

from covey_server.devices import agent_wheel
from covey_server.devices.tokens import WHEEL_PATH

router = APIRouter(tags=["install"])

_ZIP = "application/zip"


@router.get(WHEEL_PATH, response_class=Response, responses={200: {"content": {_ZIP: {}}}})
async def wheel() -> Response:
    """The agent's code and installer. It holds no secret; `covey token` gives its hash."""
    return Response(agent_wheel.content(), headers={"cache-control": "no-cache"}, media_type=_ZIP)

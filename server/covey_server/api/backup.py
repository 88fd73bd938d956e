"""`/v1/admin/backup`."""

from collections.abc import Iterator

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from covey_server.api import schemas
from covey_server.api.gateway import coordinator_of
from covey_server.coordinator.backup import backup_chunks

router = APIRouter(tags=["admin"], responses=schemas.errors())

_ZIP = "application/zip"


@router.get(
    "/v1/admin/backup", response_class=StreamingResponse, responses={200: {"content": {_ZIP: {}}}}
)
async def backup(request: Request) -> StreamingResponse:
    """The whole state in one file, for `covey restore`. It holds the fleet's secrets."""
    active = coordinator_of(request).active
    await active.flush()
    served = [each.deployment.name for each in active.served.values()]

    def chunks() -> Iterator[bytes]:
        with active.copies.left_alone():
            yield from backup_chunks(active.database, active.settings.state, served)

    return StreamingResponse(chunks(), headers={"cache-control": "no-store"}, media_type=_ZIP)

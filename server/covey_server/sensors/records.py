"""What is stored of cameras, sensors and outputs. Changing one needs a migration."""

from msgspec import Struct

from covey_cameras.regions import Region
from covey_cameras.steadiness import USUAL_HOLD

USUAL_INTERVAL = 0.5


class CameraRecord(Struct, frozen=True):
    name: str
    source: str  # with its password
    interval: float = USUAL_INTERVAL

    def __repr__(self) -> str:
        return f"CameraRecord({self.name!r})"


class SensorRecord(Struct, frozen=True):
    name: str
    camera: str
    pool: str  # its title; empty if it follows objects and names none
    region: Region | None = None
    hold: float = USUAL_HOLD
    on: str | None = None
    objects: tuple[str, ...] = ()
    detector: str | None = None


class OutputUrls(Struct, frozen=True):
    by_kind: dict[str, str]

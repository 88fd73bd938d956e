"""The values that the coordinator stores. Changing one needs a migration."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict


class Policy(Struct, frozen=True):
    """How members are chosen. `pool` is the version scored and served, and `source` the version
    of the pool folder that it came from; they differ after scoring on uploaded pictures."""

    id: int
    pool: str
    source: str
    method: str
    k: int | Literal["auto"]
    seed: int = 0
    standbys: int = 2
    tolerance: float | None = None
    max_latency_ms: float = 0.0  # 0: no budget
    precision: float = 0.0  # 0: none is promised


class Change(Struct, frozen=True):
    """The parts of a policy that someone asked for; None leaves a part as it is."""

    method: str | None = None
    k: int | Literal["auto"] | None = None
    seed: int | None = None
    standbys: int | None = None
    tolerance: float | None = None
    max_latency_ms: float | None = None
    precision: float | None = None

    def given(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value is not None}


class Launch(Struct, frozen=True):
    """The flags of the last start, and the version that the pool folder had when last read."""

    flags: Change
    source: str
    uploaded: bool = False  # it came by `covey deploy`, and has no folder


class Keys(Struct, frozen=True):
    """The title of the last first folder, and the key of each title ever served, in order."""

    default: str
    by_title: dict[str, str]


class GenerationRecord(Struct, frozen=True):
    number: int
    policy: Policy
    k: int
    members: tuple[str, ...]  # hashes
    names: tuple[str, ...]
    reason: str
    started: float  # Unix time


class RetrainingRecord(Struct, frozen=True):
    job: dict[str, Any]  # as `GET /v1/admin/retrain` gives it


class DeviceRecord(Struct, frozen=True):
    id: str
    name: str
    secret_hash: str
    drained: bool = False


class TokenRecord(Struct, frozen=True):
    id: str
    secret_hash: str
    created: float
    expires: float | None
    revoked: bool = False


class Certificates(Struct, frozen=True):
    ca: bytes  # DER
    ca_key: bytes  # this and the rest: PEM
    certificate: bytes
    key: bytes


class Addresses(Struct, frozen=True):
    """Where agents reach one coordinator, and where a blank device finds the agent's wheel."""

    addresses: tuple[str, ...]
    urls: tuple[str, ...] = ()
    wheel_sha256: str = ""
    loopback: bool = False  # whether it listens only there, whatever it advertises
    started: float = 0.0  # Unix time


class Holding(Struct):
    """A member that a lost device held. `successor` is the device that took its seat, and with
    which member; both stay None for a standby, or if none did."""

    pool: str
    member: str
    voting: bool
    successor: str | None = None
    successor_member: str | None = None


class Loss(Struct, frozen=True):
    time: float  # Unix time
    device: str
    what: str  # as in "was lost (its stream ended)"
    held: list[Holding]


class LossLog(Struct, frozen=True):
    losses: list[Loss]  # oldest first

"""How a coordinator is set up. None of this is stored; `Policy` holds what is."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from covey_core.errors import BadInput, TooLarge
from covey_core.inputs.picture.decoding import MAX_PIXELS
from covey_core.pool_routes import name_from
from covey_server.storage.records import Change


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 32 << 20
    pixels: int = MAX_PIXELS
    decode_bytes: int = 640 << 20
    batch_items: int = 256
    queued_requests: int = 512
    queued_bytes: int = 256 << 20
    parallel_downloads: int = 4

    def require_memory(self, needed: int, noun: str) -> None:
        if needed > self.decode_bytes:
            raise TooLarge(
                f"Decoding this {noun} would take {needed >> 20:,} MB, and the coordinator allows "
                f"{self.decode_bytes >> 20:,} (--max-decode-mb). Scale it down first.",
                "too_many_pixels",
            )


@dataclass(frozen=True)
class ServingOptions:
    """What a request gets unless it asks otherwise. Times are in seconds."""

    mode: str | None = None  # without one, the policy decides
    timeout: float = 5.0
    quorum: int = 1
    patience: float = 1.0  # of silence, beyond the work's expected time
    cascade_disagreement: float = 0.002
    false_alarms: float = 0.05
    send_pixels: bool = False  # even where the caller's file is smaller


@dataclass(frozen=True)
class Network:
    host: str = "127.0.0.1"
    port: int = 8000
    grpc_port: int = 8001
    advertise: tuple[str, ...] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None


@dataclass(frozen=True)
class Settings:
    pools: tuple[Path, ...]
    state: Path
    launch: Change = field(default_factory=Change)
    network: Network = Network()
    limits: Limits = Limits()
    serving: ServingOptions = ServingOptions()
    database: str | None = field(default=None, repr=False)
    admin_token: str | None = field(default=None, repr=False)
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    access_log: bool = False
    retraining_worker: tuple[str, ...] = ()  # the command; the server itself cannot train
    history: bool = False  # for every pool; one that has a sensor keeps it anyway
    history_bytes: int = 1 << 30  # for each pool
    outputs: Mapping[str, str] = field(default_factory=dict, repr=False)  # URLs, by kind
    frigate: str | None = field(default=None, repr=False)  # its URL
    zmq: str | None = None  # the address of Frigate's detector
    local_agent: tuple[str, ...] = ()  # the command, which must end when its input closes

    def folders(self) -> dict[str, Path]:
        """By the name of their deployments, the default one first."""
        folders: dict[str, Path] = {}
        for folder in self.pools:
            name = name_from(Path(os.path.abspath(folder)).name)  # noqa: PTH100 (a link keeps its name)
            if name in folders:
                raise BadInput(
                    f"{folders[name]} and {folder} would both be served as {name!r}. Rename one."
                )
            folders[name] = folder
        return folders

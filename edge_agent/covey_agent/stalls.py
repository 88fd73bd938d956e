"""Telling the coordinator that this agent is at work, while a run holds up its event loop.

Quick members run on the event loop, so one that suddenly takes seconds leaves pings unanswered.
Without this, the coordinator could not tell that from a frozen device.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import grpc

from covey_agent.connection import channel_settings
from covey_agent.identity import Identity
from covey_agent.session import Session
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol

_STALL_SECONDS = 0.1


@contextmanager
def reporting_stalls(
    session: Session, address: str, identity: Identity, instance: str
) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        request = pb.CheckRequest(credential=identity.credential).SerializeToString()
        # A channel connects at its first call, so this one usually never does.
        with grpc.secure_channel(*channel_settings(address, identity.ca)) as channel:
            check = channel.unary_unary(f"/{protocol.SERVICE}/Check")
            while not ended.wait(_STALL_SECONDS):
                since = session.blocked_since
                if since and time.monotonic() > since + _STALL_SECONDS:
                    with suppress(grpc.RpcError):
                        check(request, timeout=1, metadata=[(protocol.WORKING, instance)])

    thread = threading.Thread(target=watch, name="stalls")
    thread.start()
    try:
        yield
    finally:
        ended.set()

"""Only one process at a time may run on a state folder, or replace it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from covey_core.errors import Conflict


class StateInUse(Conflict):
    pass


@contextmanager
def sole_use(state: Path) -> Iterator[None]:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(state / "coordinator.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise StateInUse(f"Another coordinator is running on {state}.") from error
    try:
        yield
    finally:
        lock.release()

"""Only one process at a time may run on a state folder, or replace it."""

from contextlib import AbstractContextManager
from pathlib import Path

from covey_core.errors import Conflict
from covey_core.locks import locked


class StateInUse(Conflict):
    pass


def sole_use(state: Path) -> AbstractContextManager[None]:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    refusal = StateInUse(f"Another coordinator is running on {state}.")
    return locked(state / "coordinator.lock", refusal)

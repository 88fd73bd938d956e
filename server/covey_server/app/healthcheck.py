"""A health check for an image that holds no curl. Run it as a module, on the state folder."""

import sys
from pathlib import Path

import httpx

from covey_core.coordinator_state import read_note


def problem(state: Path) -> str | None:
    """Why the coordinator of this state folder does not count as alive. A standby is alive."""
    note = read_note(state)
    if note is None:
        return f"No coordinator has started on {state}."
    try:  # Its certificate is for its public name, and nothing secret is sent.
        reply = httpx.get(f"{note.url}/healthz", timeout=4, verify=False, trust_env=False)
    except httpx.RequestError as error:
        return f"{note.url} does not answer: {error}"
    return None if reply.is_success else f"{note.url}/healthz answers {reply.status_code}."


if __name__ == "__main__":
    sys.exit(problem(Path(sys.argv[1])))

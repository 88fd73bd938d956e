"""A health check for an image that holds no curl. Run it as a module, on the state folder."""

import http.client
import ssl
import sys
from pathlib import Path
from urllib.parse import urlsplit

from covey_core.coordinator_state import read_note


def problem(state: Path) -> str | None:
    """Why the coordinator of this state folder does not count as alive. A standby is alive."""
    note = read_note(state)
    if note is None:
        return f"No coordinator has started on {state}."
    url = urlsplit(note.url)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Its certificate is for its public name, and nothing secret is sent.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    connection = (
        http.client.HTTPSConnection(url.netloc, timeout=4, context=context)
        if url.scheme == "https"
        else http.client.HTTPConnection(url.netloc, timeout=4)
    )
    try:
        connection.request("GET", "/healthz")
        status = connection.getresponse().status
    except (OSError, http.client.HTTPException) as error:
        return f"{note.url} does not answer: {error}"
    return None if status == 200 else f"{note.url}/healthz answers {status}."


if __name__ == "__main__":
    sys.exit(problem(Path(sys.argv[1])))

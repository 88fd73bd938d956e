"""The errors a user can cause or must act on. Anything else that is raised is a bug."""


class CoveyError(Exception):
    """Says what went wrong, why, and what to do. `code` is a stable name for programs."""

    code = "error"
    status = 400

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class BadInput(CoveyError):
    """A value, file or option cannot be used as given."""

    code = "bad_input"


class BrokenPool(BadInput):
    """A pool's files are absent, damaged or of an unknown format."""

    code = "broken_pool"


class Unauthorized(CoveyError):
    """A token or key is absent, wrong, expired or revoked."""

    code = "unauthorized"
    status = 401


class NotFound(CoveyError):
    """The named thing does not exist."""

    code = "not_found"
    status = 404


class Conflict(CoveyError):
    """The request is well formed but does not fit the present state."""

    code = "conflict"
    status = 409


class TooLarge(CoveyError):
    """The input is past a stated limit."""

    code = "too_large"
    status = 413


class Unsupported(CoveyError):
    """The input is not of a kind that covey reads."""

    code = "unsupported_media"
    status = 415


class Overloaded(CoveyError):
    """The queue is full; the same request may succeed shortly."""

    code = "overloaded"
    status = 429


class StorageFailed(CoveyError):
    """The coordinator's disk or database refused a change, although it is there."""

    code = "storage_failed"
    status = 500


class Unavailable(CoveyError):
    """Something that the request needs is not there at present."""

    code = "unavailable"
    status = 503


class TimedOut(CoveyError):
    """The deadline passed first."""

    code = "deadline_exceeded"
    status = 504

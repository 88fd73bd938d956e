"""Who may call what: the admin token, and optional API keys for predictions."""

import base64
import hmac
from collections.abc import Sequence

from covey_core.errors import Unauthorized


class Access:
    def __init__(self, admin_token: str, api_keys: Sequence[str]) -> None:
        self._admin = [admin_token.encode()]
        self._callers = [key.encode() for key in api_keys]

    def is_admin(self, authorization: bytes) -> bool:
        # Only Bearer: a browser sends Basic credentials on another site's behalf.
        scheme, _, token = authorization.partition(b" ")
        return scheme.lower() == b"bearer" and _any_match([token.strip()], self._admin)

    def require_admin(self, authorization: bytes) -> None:
        if not self.is_admin(authorization):
            raise Unauthorized(
                "This needs the admin token, sent as `Authorization: Bearer TOKEN`. It is "
                "COVEY_ADMIN_TOKEN, or else the file admin-token in the coordinator's state folder."
            )

    def require_caller(self, authorization: bytes, in_form: bytes = b"") -> None:
        if not self._callers:
            return
        given = [*_presented(authorization), *filter(None, [in_form])]
        if not _any_match(given, self._callers + self._admin):
            raise Unauthorized(
                "This needs an API key, sent as `Authorization: Bearer KEY` or as the password "
                "of Basic authentication.",
                "api_key_required",
            )


def _presented(authorization: bytes) -> list[bytes]:
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(value).split(b":", 1)  # some cameras have only a user name
        except ValueError:
            return []
    return [value.strip()] if scheme.lower() == b"bearer" else []


def _any_match(given: Sequence[bytes], secrets: Sequence[bytes]) -> bool:
    return any(hmac.compare_digest(one, secret) for one in given for secret in secrets)

"""The routes that mean one deployment: plain for the default one, or under its name."""

import re
from urllib.parse import quote

from covey_core.errors import BadInput

_OWN = (
    "predict|ensemble|dashboard",
    "reselect|preview|rollback|samples|history|review|labels|retrain|export|dashboard",
)
_PLAIN = re.compile(rf"/v1/(?:(?:{_OWN[0]})|(admin/)(?:{_OWN[1]}))(?:/|\Z|\?)")
_NAMED = re.compile(r"/v1/(admin/)?pools/([^/]+)/(.+)", re.DOTALL)
_RESERVED = ("ensemble", "list")  # /v2 and /v1/vision have their own meanings for them


def is_per_pool(path: str) -> bool:
    return bool(_PLAIN.match(path))


def named(path: str, pool: str | None) -> str:
    """The route for that deployment. One that concerns the whole fleet stays as it is."""
    found = _PLAIN.match(path) if pool else None
    if not (found and pool):
        return path
    start = f"/v1/{found[1] or ''}"
    return f"{start}pools/{quote(pool, safe='').replace('.', '%2E')}/{path.removeprefix(start)}"


def unnamed(path: str) -> tuple[str, str | None]:
    """The plain route, and the deployment that the path names, if any."""
    if found := _NAMED.fullmatch(path):
        plain = f"/v1/{found[1] or ''}{found[3]}"
        if (own := _PLAIN.match(plain)) and own[1] == found[1]:
            return plain, found[2]
    return path, None


def name_from(folder: str) -> str:
    """A deployment is named after its pool's folder."""
    name = re.sub(r"[^\w .-]", "-", folder).strip(" .-")[:64] or "pool"
    return f"{name}-pool" if name in _RESERVED else name


def check_pool_name(name: str, of: str = "pool") -> str:
    if name != name_from(name):
        raise BadInput(
            f"{name[:80]!r} cannot name a {of}. Use up to 64 letters, digits, _ and, inside it, "
            f"spaces, dots and hyphens; {' and '.join(_RESERVED)} are taken.",
            "bad_name",
        )
    return name

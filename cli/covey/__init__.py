"""covey: ensemble serving for small devices. docs/interface.md lists what is public.

Names load at first use, so that the command starts quickly and an agent needs none of this.
"""

import importlib
from typing import TYPE_CHECKING, Any

from covey_core import __version__
from covey_core.errors import (
    BadInput,
    Conflict,
    CoveyError,
    NotFound,
    Overloaded,
    TimedOut,
    TooLarge,
    Unauthorized,
    Unavailable,
    Unsupported,
)

if TYPE_CHECKING:
    from covey.client import AsyncClient, Client
    from covey.client.answers import Ensemble, Prediction
    from covey.local import load
    from covey_selector import select, soft_vote

__all__ = [
    "AsyncClient",
    "BadInput",
    "Client",
    "Conflict",
    "CoveyError",
    "Ensemble",
    "NotFound",
    "Overloaded",
    "Prediction",
    "TimedOut",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Unsupported",
    "__version__",
    "load",
    "select",
    "soft_vote",
]

_HOMES = {
    "Client": "covey.client",
    "AsyncClient": "covey.client",
    "Prediction": "covey.client.answers",
    "Ensemble": "covey.client.answers",
    "load": "covey.local",
    "select": "covey_selector",
    "soft_vote": "covey_selector",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'covey' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

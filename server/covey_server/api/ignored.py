"""Telling a caller that part of a query does nothing. The call still succeeds."""

import difflib
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from covey_server.api.schemas import PredictQuery, options_of
from covey_tasks import Task
from covey_tasks.voting import TASK_OPTIONS, Options

WARNINGS = "covey.warnings"
"""In a request's scope: what the gateway sends as the header `X-Covey-Warning`."""

_MOST_NAMED = 3


def in_prediction(query: bytes, task: Task, path: str) -> list[str]:
    if path.startswith("/v2"):  # its parameters are in the body
        return unknown(query, ())
    return _in_options(query, task.kind, task.voting.options)


@lru_cache(maxsize=256)
def _in_options(query: bytes, task: str, heeded: tuple[str, ...]) -> list[str]:
    options, usual = options_of(query), Options()
    unheeded = [
        f"`{name}` does nothing for this pool, whose task is {task}."
        for name in TASK_OPTIONS
        if name not in heeded and getattr(options, name) != getattr(usual, name)
    ]
    return [*unknown(query, PredictQuery.model_fields), *unheeded]


def in_route(query: bytes, method: str, path: str, document: Mapping[str, Any]) -> list[str]:
    """By the OpenAPI document, so a route that it leaves out may take anything."""
    templates = sorted(document["paths"], key=lambda template: template.count("{"))
    for template in templates:
        operation = document["paths"][template].get(method.lower())
        if operation and re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path):
            parameters = operation.get("parameters", [])
            return unknown(query, [each["name"] for each in parameters if each["in"] == "query"])
    return []


def unknown(query: bytes, known: Collection[str]) -> list[str]:
    given = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    warnings = []
    for name in [name for name in given if name not in known and name != "pool"][:_MOST_NAMED]:
        warning = f"The query's {name[:40]!a} does nothing: this route has no such parameter."
        if close := difflib.get_close_matches(name[:40].lower(), known, 1):
            warning += f" Did you mean `{close[0]}`?"
        warnings.append(warning)
    return warnings

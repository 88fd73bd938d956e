"""The FastAPI application behind the gateway, and its OpenAPI document."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from covey_core import __version__
from covey_core.errors import BadInput, CoveyError
from covey_core.pool_routes import is_per_pool, named
from covey_server.api import (
    admin,
    backup,
    cameras,
    export,
    feedback,
    open_inference,
    operations,
    pools,
    predictions,
    samples,
    schemas,
    sensors,
    vision,
)
from covey_server.api.access import Access
from covey_server.api.gateway import Gateway, error_response, json_response
from covey_server.api.tensors import InferRequest
from covey_server.api.vision_pools import failure_mark
from covey_server.coordinator.leadership import Coordinator
from covey_server.dashboard import routes as dashboard

_CODES = {404: "not_found", 405: "method_not_allowed"}
_ERROR = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what the gateway does, and drops the 422 that covey never sends."""
        if self.openapi_schema:
            return self.openapi_schema
        document = super().openapi()
        document["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        for name in ("HTTPValidationError", "ValidationError"):
            document["components"]["schemas"].pop(name, None)
        infer = InferRequest.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= {**infer.pop("$defs"), "InferRequest": infer}
        for path, methods in list(document["paths"].items()):
            if is_per_pool(path):
                document["paths"][named(path, "@").replace("%40", "{name}")] = _under_a_name(
                    methods
                )
        for path, methods in document["paths"].items():
            for operation in methods.values():
                operation["responses"].pop("422", None)
                if path.startswith(("/v1", "/v2")):
                    optional: list[dict[str, Any]] = [] if path.startswith("/v1/admin") else [{}]
                    operation["security"] = [{"bearer": []}, *optional]
        return document


def _under_a_name(methods: dict[str, Any]) -> dict[str, Any]:
    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    unknown = {"description": "No such pool", "content": _ERROR}
    return {
        method: {
            **operation,
            "operationId": f"{operation['operationId']}_of_pool",
            "parameters": [name, *operation.get("parameters", [])],
            "responses": {"404": unknown, **operation["responses"]},
            "tags": ["one of several pools"],
        }
        for method, operation in methods.items()
    }


def make_app(coordinator: Coordinator, admin_token: str) -> Gateway:
    app = _Api(
        title="covey",
        version=__version__,
        summary="Ensemble serving for small devices",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={
            CoveyError: _covey_error,
            RequestValidationError: _invalid_request,
            HTTPException: _http_error,
        },
    )
    app.state.coordinator = coordinator
    for module in (
        predictions,
        admin,
        pools,
        export,
        feedback,
        samples,
        cameras,
        sensors,
        backup,
        open_inference,
        vision,
        operations,
        dashboard,
    ):
        app.include_router(module.router)
    _serve_docs(app)
    access = Access(admin_token, coordinator.settings.api_keys)
    return Gateway(app, coordinator, access, predictions.DIRECT | vision.DIRECT)


def _serve_docs(app: FastAPI) -> None:
    """Swagger UI comes from a package, not from FastAPI's CDN: many sites have no internet."""
    app.mount("/docs", StaticFiles(packages=[("fastapi_swagger", "resources")]))

    async def docs(request: Request) -> Response:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="covey API",
            swagger_js_url="docs/swagger-ui-bundle.js",
            swagger_css_url="docs/swagger-ui.css",
            swagger_favicon_url="static/icon.svg",
        )

    app.add_route("/docs", docs, include_in_schema=False)


async def _covey_error(request: Request, error: CoveyError) -> Response:
    return error_response(error, request.scope["path"])


async def _invalid_request(request: Request, error: RequestValidationError) -> Response:
    text = schemas.explain_invalid(list(error.errors()))
    if isinstance(error.body, bytes):
        text = "Send the body as JSON, with the header `Content-Type: application/json`."
    return error_response(BadInput(text))


async def _http_error(request: Request, error: HTTPException) -> Response:
    body = {
        "error": f"{error.detail}. /docs lists the routes.",
        "code": _CODES.get(error.status_code, BadInput.code),
    }
    failed = failure_mark(request.scope["path"])
    return json_response({**failed, **body}, error.status_code, error.headers)

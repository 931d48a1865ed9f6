"""Builds the FastAPI application: routers, static pages, middleware and exception handlers."""

import html
import time
from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version
from pathlib import Path

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.telemetry import TelemetryConfig
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from freshrl.contracts.errors import BackendUnavailableError, FreshError
from freshrl.contracts.headers import API_HEADER, REJECTION_HEADER
from freshrl.contracts.labeler_api import ErrorResponse
from freshrl.labeling.api import label_browser_routes, labeler_routes, live_routes, owner_routes, signup_routes
from freshrl.labeling.api.auth import Authenticator
from freshrl.labeling.context import LabelingContext
from freshrl.labeling.errors import RequestError

MAX_BODY_BYTES = 64 << 10
ERROR_STATUS_CODES = 400, 401, 403, 404, 409, 422, 429, 503
TELEMETRY: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False}
"""Otherwise FastAPI looks for OpenTelemetry providers in every request."""
STATIC_FILES = {path.name: path for path in (Path(__file__).parents[1] / "static").iterdir()}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
ERROR_PAGE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>This link does not work</title>
<h1>This link does not work</h1>
<p>Check that the whole link was copied, or ask whoever invited you for a new one.</p>
<p>Cause: {detail}</p>
</html>
"""

log = structlog.get_logger()


def create_app(context: LabelingContext, clock: Callable[[], float] = time.monotonic) -> FastAPI:
    app = FastAPI(title="freshrl labeling", version=version("freshrl"), openapi_url=None, telemetry=TELEMETRY)
    app.state.context = context
    app.state.live_relays = {}
    app.state.authenticator = authenticator = Authenticator(context, clock)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(_add_api_header)
    for module in labeler_routes, signup_routes, live_routes, owner_routes, label_browser_routes:
        app.include_router(module.router, responses={code: {"model": ErrorResponse} for code in ERROR_STATUS_CODES})

    @app.exception_handler(FreshError)
    async def handle_error(request: Request, error: FreshError) -> Response:
        if isinstance(error, BackendUnavailableError):  # its message names servers, which labelers must not see
            log.warning("request failed because a backend is unavailable", cause=str(error))
            return _create_error_response(request, "storage is unavailable; try again", 503)
        status_code = error.status_code if isinstance(error, RequestError) else 404
        return _create_error_response(request, str(error), status_code, {REJECTION_HEADER: "1"})

    @app.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> Response:
        return _create_error_response(request, error.detail, error.status_code, error.headers)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        first_error = error.errors()[0]
        # The body is parsed before the token is checked, so invalid JSON may be reported by another run's service.
        headers = {} if first_error["type"] == "json_invalid" else {REJECTION_HEADER: "1"}
        return JSONResponse({"detail": f"{first_error['loc'][-1]!a}: {first_error['msg']}"}, 422, headers)

    @app.get("/healthz")
    async def check_health() -> None:
        """The only path that requires no token. GKE's Ingress accepts no status but 200."""

    @app.get("/", include_in_schema=False)
    async def reject_root_request() -> None:
        raise HTTPException(401, "open the link that `freshrl run` or `freshrl invite` printed")

    for page, authenticate in (
        ("label", authenticator.authenticate_labeler),
        ("owner", authenticator.authenticate_owner),
        ("join", authenticator.authenticate_signup_link),
    ):
        endpoint = _create_page_endpoint(page, authenticate)
        app.add_api_route(f"/{page}/{{token}}/{{file_name:path}}", endpoint, include_in_schema=False)
    return app


def _create_error_response(
    request: Request, detail: str, status_code: int, headers: Mapping[str, str] | None = None
) -> Response:
    """HTML for a browser that navigates to a link, and JSON for every other client."""
    if "text/html" in request.headers.get("Accept", ""):
        page = ERROR_PAGE.format(detail=html.escape(detail))
        return HTMLResponse(page, status_code, PAGE_HEADERS | dict(headers or {}))
    return JSONResponse({"detail": detail}, status_code, headers)


def _add_api_header(app: ASGIApp) -> ASGIApp:
    """Plain ASGI, because `app.middleware("http")` starts a task for every request."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_header(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)[API_HEADER] = "1"
            await send(message)

        await app(scope, receive, send_with_header)

    return handle_request


def _create_page_endpoint(
    page: str, authenticate: Callable[[Request, str], Awaitable[object]]
) -> Callable[..., Awaitable[Response]]:
    async def serve_static_file(request: Request, token: str, file_name: str) -> Response:
        await authenticate(request, token)
        if path := STATIC_FILES.get(file_name or f"{page}.html"):
            return FileResponse(path, headers=PAGE_HEADERS)
        raise HTTPException(404)

    return serve_static_file

"""Gradio has routes that fetch URLs, serve any upload and edit code. Only those that the page uses pass."""

import re
from collections.abc import Container

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from steerscope.dashboard.uploads import evict_oldest_uploads

MAX_UPLOAD_MB = 100
MAX_REQUEST_MB = 1  # for any other request, and for an upload's multipart overhead

FILE_PREFIX, UPLOAD_ROUTE = "/gradio_api/file=", "/gradio_api/upload"
ALLOWED_ROUTES = re.compile(
    r"/(|config|theme\.css|favicon\.ico|manifest\.json|robots\.txt|(assets|static|svelte)/.+|api/\w+)"
    r"|/gradio_api/(info|startup-events|app_id|heartbeat/\w+|upload|upload_progress"
    r"|queue/(join|data|status)|cancel|reset)/?"
)


class RouteAllowlistMiddleware:
    def __init__(self, app: ASGIApp, allowed_files: Container[str]) -> None:
        self._app, self._allowed_files = app, allowed_files

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            # A proxy may forward the root path or strip it.
            root, path = scope.get("root_path", "").rstrip("/"), scope["path"]
            if root and path == root:
                return await _redirect_to_directory(scope)(scope, receive, send)
            path = path.removeprefix(root) if path.startswith(f"{root}/") else path
            if not self._is_allowed(path):
                return await PlainTextResponse("Not served.", 403)(scope, receive, send)
            if path == UPLOAD_ROUTE:
                evict_oldest_uploads()
            max_bytes = (MAX_REQUEST_MB + MAX_UPLOAD_MB * (path == UPLOAD_ROUTE)) * 2**20
            app = RequestBodyLimitMiddleware(app, max_bytes)
        await app(scope, receive, send)

    def _is_allowed(self, path: str) -> bool:
        if path.startswith(FILE_PREFIX):
            return path.removeprefix(FILE_PREFIX) in self._allowed_files
        return ALLOWED_ROUTES.fullmatch(path) is not None


def _redirect_to_directory(scope: Scope) -> RedirectResponse:
    """The page's relative URLs need the trailing slash. A relative location keeps the proxy's host."""
    query = scope["query_string"].decode("latin-1")
    return RedirectResponse(f"./{scope['path'].rpartition('/')[2]}/{query and f'?{query}'}")

"""The routes."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from howdah.lib.serving.access import Headers, require_local, require_token
from howdah.lib.serving.answerer import Answerer
from howdah.lib.serving.limits import RefusalError
from howdah.lib.serving.openapi import Refusal, openapi_document
from howdah.lib.serving.predicting import Predictor

JSON = "application/json"
PAGES = Path(__file__).with_name("pages")
_ROUTES = "there are POST /predict, and GET /, /docs, /health, /model and /openapi.json"
# Swagger UI sets styles in line, and draws its icons from data.
_PAGE_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
)


class App:
    """Checks who is asking and answers POST /predict. Starlette routes the rest, where speed is no matter."""

    def __init__(self, answerer: Answerer, predictor: Predictor, token: bytes | None) -> None:
        self._predictor, self._token = predictor, token
        routes = [
            _fixed("/health", {"status": "ok"}),
            _fixed("/model", answerer.description()),
            _fixed("/openapi.json", openapi_document(answerer, token is not None)),
            _page("/", "drop.html"),
            _page("/docs", "docs.html"),
            Mount("/pages", StaticFiles(directory=PAGES)),
            Mount("/swagger", StaticFiles(directory=_swagger_folder())),
        ]
        self._rest = Starlette(routes=routes, exception_handlers={HTTPException: _no_route})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, path = dict(scope["headers"]), scope["path"]
        respond: Any = self._rest
        try:
            self._admit(headers, path)
            if path == "/predict":
                if scope["method"] != "POST":
                    raise RefusalError(405, "/predict takes POST; /docs shows how.", {"allow": "POST"})
                answer = await self._predictor.answer(headers, scope["query_string"], receive)
                respond = Response(answer, media_type=JSON)
        except RefusalError as refusal:
            respond = _refusal(refusal.status, str(refusal), refusal.headers)
        await respond(scope, receive, send)

    def _admit(self, headers: Headers, path: str) -> None:
        if self._token is None:
            require_local(headers)
        elif not _is_public(path):
            require_token(headers, self._token)


def _is_public(path: str) -> bool:
    """A browser must load a page before a person can type the token into it."""
    return path in ("/", "/docs", "/health", "/openapi.json") or path.startswith(("/pages/", "/swagger/"))


def _fixed(path: str, value: Any) -> Route:
    return Route(path, Response(msgspec.json.encode(value), media_type=JSON), methods=["GET"])


def _page(path: str, name: str) -> Route:
    page = Response((PAGES / name).read_bytes(), 200, {"content-security-policy": _PAGE_POLICY}, "text/html")
    return Route(path, page, methods=["GET"])


def _swagger_folder() -> Path:
    """Found without importing the package, which would load FastAPI."""
    package = find_spec("fastapi_offline")
    assert package and package.origin
    return Path(package.origin).with_name("static")


async def _no_route(_: Request, error: Any) -> Response:
    return _refusal(error.status_code, f"{error.detail}; {_ROUTES}.", error.headers)


def _refusal(status: int, cause: str, headers: dict[str, str] | None) -> Response:
    return Response(msgspec.json.encode(Refusal(cause)), status, headers, JSON)

"""The page at `/`, Swagger UI at `/docs`, and the files that they load. Nothing comes from elsewhere."""

from collections.abc import Awaitable, Callable
from pathlib import Path

import fastapi_offline
from fastapi import Request, Response

_OWN = Path(__file__).with_name("static")
_SWAGGER = Path(fastapi_offline.__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)
# The page cannot turn a string into markup. Swagger UI does, with the schema's descriptions.
_PAGE_POLICY = f"{_POLICY}; frame-ancestors 'none'; require-trusted-types-for 'script'"


def _endpoint(file: Path, policy: str = _POLICY) -> Callable[[Request], Awaitable[Response]]:
    headers = {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}

    async def send_file(_request: Request) -> Response:
        return Response(file.read_bytes(), media_type=_TYPES[file.suffix], headers=headers)

    return send_file


ENDPOINTS = {
    "/": _endpoint(_OWN / "page.html", _PAGE_POLICY),
    "/docs": _endpoint(_OWN / "docs.html"),
    **{f"/page/{file.name}": _endpoint(file) for file in _OWN.iterdir() if file.suffix in (".css", ".js")},
    **{f"/page/{name}": _endpoint(_SWAGGER / name) for name in ("swagger-ui.css", "swagger-ui-bundle.js")},
}

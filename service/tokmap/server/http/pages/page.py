"""The page at `/`, which shows a text's tokens."""

import base64
import hashlib
import re
from importlib import resources

from fastapi import Request
from fastapi.responses import HTMLResponse

_HTML = resources.files("tokmap.server.http.pages").joinpath("page.html").read_text(encoding="utf-8")


def _hash_of(tag: str) -> str:
    (source,) = re.findall(f"<{tag}[^>]*>(.*?)</{tag}>", _HTML, re.DOTALL)
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


# The page may run its own script and style and call this server. It cannot turn a string into markup.
_POLICY = (
    f"default-src 'none'; script-src {_hash_of('script')}; style-src {_hash_of('style')}; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)


async def page(_request: Request) -> HTMLResponse:
    return HTMLResponse(_HTML, headers={"Content-Security-Policy": _POLICY})

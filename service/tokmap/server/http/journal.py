"""Gives each request an id, and writes its line in the log.

Of what a client sends, only its request id and its trace id appear there.
"""

import itertools
import logging
import os
import re
from collections.abc import Callable

from tokmap.server.api.call import Route
from tokmap.server.api.routes import ROUTES

log = logging.getLogger("tokmap.access")
# Whether a request gets a line is decided by --access-log.
log.setLevel(logging.INFO)

# The server's own faults, which are logged without --access-log too.
FAULTS = (500, 502, 504)
_FIELD = re.compile(r"\w*")


def _number_ids() -> None:
    global new_id
    new_id = map((os.urandom(8).hex().encode() + b"%016x").__mod__, itertools.count()).__next__


new_id: Callable[[], bytes]
_number_ids()
os.register_at_fork(after_in_child=_number_ids)


def write(status: int, fields: dict[str, object]) -> None:
    """Leaves out the fields that are None."""
    fields = {name: value for name, value in fields.items() if value is not None}
    line = " ".join(f"{name}={value}" for name, value in fields.items())
    log.log(logging.WARNING if status in FAULTS else logging.INFO, "%s", line, extra={"fields": fields})


def known_field(route: Route | None, param: str | None) -> str | None:
    """The field of the route's schema that `param` is in. Any other name is the client's own text."""
    if not route or not param:
        return None
    name = _FIELD.findall(param)[0]
    schemas = route.request if isinstance(route.request, tuple) else [route.request]
    return name if any(name in getattr(each, "__struct_encode_fields__", ()) for each in schemas) else None


def likely_route(path: str) -> str | None:
    """The route that a wrong URL was probably meant for, which can be logged where the URL cannot."""
    return max((route.path for route in ROUTES if route.path in path), key=len, default=None)

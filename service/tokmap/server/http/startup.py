"""Starts the service."""

import gc
import signal
import sys

from tokmap.errors import InputError
from tokmap.server import allocator, logs
from tokmap.server.catalog import Catalog
from tokmap.server.file_guard import FileGuard
from tokmap.server.settings import Settings
from tokmap.server.workers.zygote import Zygote


def serve(settings: Settings) -> None:
    logs.configure(settings)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    models = Catalog(settings)
    guard = FileGuard(models)
    _check_chat_template(settings.chat_template, models)
    if any(model.load_path == "fallback" for model in models):
        # Compiling leaves tens of megabytes behind.
        gc.collect()
        allocator.release_free()
    # What is imported from here on lives as long as the process, so collecting only costs time.
    gc.disable()
    zygote = Zygote(settings, models)

    # Imported after the fork, since the workers need none of it.
    import uvloop

    from tokmap.server.http.lifecycle import listen

    uvloop.run(listen(settings, models, zygote, guard))


def _check_chat_template(template: str | None, models: Catalog) -> None:
    """A mistyped path is a valid template, which would turn every chat into the same few tokens."""
    if template is None or all(template in model.compiled.info.chat_templates for model in models):
        return
    if "{{" not in template and "{%" not in template:
        raise InputError(
            f"--chat-template {template[:200]!r} is not a file, Jinja, or the name of a stored template"
        )
    from tokmap.chat.renderers.jinja.template import configured

    configured(template)

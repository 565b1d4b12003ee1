"""A snapshot is one version of the models and the settings.

A reload makes a new one, and a request sees exactly one.
"""

import contextlib
import gc
import hashlib
import logging
import mmap

from tokmap import _kernels
from tokmap.errors import InputError, UnsupportedError
from tokmap.server import allocator
from tokmap.server.config.settings import Settings
from tokmap.server.config.shares import share_out
from tokmap.server.models.catalog import Catalog, Model

log = logging.getLogger("tokmap")

_LEAST_PASSAGE_BYTES = 64 << 10


class Snapshot:
    def __init__(self, settings: Settings, models: Catalog, number: int = 0) -> None:
        self.settings = settings
        self.models = models
        self.number = number
        self.shares = share_out(settings)
        # Each key's place among all, from 1, which is what the log calls it.
        self.keys = {digest_key(key.encode()): place for place, key in enumerate(settings.api_key, 1)}


def digest_key(key: bytes) -> bytes:
    """Keys are compared by digest, so the time that a comparison takes says nothing of them."""
    return hashlib.blake2s(key, digest_size=16).digest()


def prepare(model: Model) -> None:
    """Checks a model's flags, does ahead what its first chat would, and says what it cannot do well."""
    _check_chat_template(model)
    model.engine.warm_up()
    pipelines = [model.for_file]
    with contextlib.suppress(UnsupportedError):
        pipelines.append(model.for_engine)
    for pipeline in pipelines:
        pipeline.costs  # noqa: B018 - worked out once, before the workers are forked
        pipeline.encode("", add_special_tokens=False)
    for fault in model.faults:
        log.warning("Chats for %s will fail, since %s", model.name, fault)
    if model.engine.refusal:
        log.warning("Chats for %s are %s", model.name, model.engine.describe())
    elif model.options.chat_template is not None and not model.engine.renderer.runs_templates:
        log.warning(
            "Chats for %s pass over --chat-template, as the engine does for its %s format. "
            "If the engine has --tokenizer-mode hf, give tokmap that too",
            *(model.name, model.engine.describe()),
        )
    if not model.engine.refusal and (why := model.engine.unchecked()):
        log.warning("Chats for %s are unchecked: %s", model.name, why)
    engine = model.compiled.info.engine
    if model.settings.ids_of == "file" and engine and (engine.differences or engine.refusal):
        log.warning(
            "With --ids-of file, chats and vLLM's routes for %s may not get the engine's ids", model.name
        )
    if model.compiled.kernels.uses_regex:
        log.warning("%s has a pattern that runs in the regex library, slowly and only in workers", model.name)


def _check_chat_template(model: Model) -> None:
    """A mistyped path is a valid template, which would turn every chat into the same few tokens."""
    template = model.settings.chat_template
    if template is None or template in model.compiled.info.chat_templates:
        return
    if "{{" not in template and "{%" not in template:
        raise InputError(
            f"--chat-template {template[:200]!r} is not a file, Jinja, or the name of a stored template"
        )
    from tokmap.chat.renderers.jinja.template import configured

    configured(template)


def first_snapshot(settings: Settings) -> Snapshot:
    """Also sets up the caches, which every later process inherits."""
    snapshot = Snapshot(settings, Catalog(settings))
    if snapshot.shares.total > settings.max_memory:
        log.warning(
            "With %d worker(s) and these limits the server may need %d MiB, more than --max-memory",
            settings.workers,
            snapshot.shares.total >> 20,
        )
    if settings.passage_cache_bytes:
        _kernels.share_passages(mmap.mmap(-1, max(settings.passage_cache_bytes, _LEAST_PASSAGE_BYTES)))
    _kernels.size_word_cache(snapshot.shares.word_cache)
    for model in snapshot.models:
        prepare(model)
    if any(model.load_path == "fallback" for model in snapshot.models):
        # Compiling leaves tens of megabytes behind.
        gc.collect()
        allocator.release_free()
    return snapshot

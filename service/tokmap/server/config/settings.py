"""What an operator can set. Each field is a flag of `tokmap serve`, and this is its one description."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from tokmap.engines.options import ChatOptions, flag
from tokmap.server.config.container import available_cpus, memory_limit

MIB = 1 << 20

Count = Annotated[int, Meta(ge=1)]
Size = Annotated[int, Meta(ge=1, extra={"metavar": "SIZE"})]
Seconds = Annotated[float, Meta(gt=0, le=1e6)]


class ModelSettings(ChatOptions, frozen=True, kw_only=True):
    """The flags that concern one model."""

    revision: Annotated[str | None, flag("Branch, tag or commit of a Hub source.")] = None
    engine_url: Annotated[
        str | None,
        flag(
            "Follow the engine at this URL: adopt its settings, compare ids, and give way if they differ.",
            metavar="URL",
        ),
    ] = None
    engine_key: Annotated[str | None, flag("The API key of the engine at --engine-url.", metavar="KEY")] = (
        None
    )


class ConfiguredModel(ModelSettings, frozen=True, kw_only=True):
    # Without one, the model is that of the engine at `engine_url`.
    source: str = ""
    aliases: tuple[str, ...] = ()


class Settings(ModelSettings, frozen=True, kw_only=True):
    """Its own ModelSettings are for `sources`; each of the config file's `models` has its own."""

    sources: tuple[str, ...] = ()
    models: dict[str, ConfiguredModel] = msgspec.field(default_factory=dict)
    config: Annotated[
        str | None, flag("A TOML file of flags and models. SIGHUP reads it again.", metavar="FILE")
    ] = None
    defaults: Annotated[
        dict[str, Any], flag("Settings for what neither a flag nor the config file sets.", metavar="JSON")
    ] = msgspec.field(default_factory=dict)
    watch: Annotated[bool, flag("Reload when the config, a source or the keys' file changes.")] = False
    alias: Annotated[
        tuple[str, ...],
        flag("Another name for a model, in which * stands for any text. Repeatable.", metavar="ALIAS[=NAME]"),
    ] = ()

    engine_check_interval: Annotated[
        Seconds, flag("Seconds between readings of the engine's version and settings.")
    ] = 10
    engine_sample_rate: Annotated[
        float, Meta(ge=0, le=1e6), flag("Real requests a second that are compared with the engine.")
    ] = 1

    host: Annotated[str, flag("Address to listen on.")] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535), flag("Port to listen on; 0 picks a free one.")] = 8000
    uds: Annotated[str | None, flag("Listen on this Unix socket instead.", metavar="PATH")] = None
    api_key: Annotated[
        tuple[str, ...], flag("Require a bearer key, except for the pages, probes and metrics. Repeatable.")
    ] = ()
    api_key_file: Annotated[
        str | None, flag("More keys, one a line. A reload reads it again.", metavar="FILE")
    ] = None
    ssl_certfile: Annotated[str | None, flag("Serve HTTPS with this certificate.", metavar="FILE")] = None
    ssl_keyfile: Annotated[str | None, flag("The certificate's private key.", metavar="FILE")] = None

    workers: Annotated[
        Count, flag("Worker processes, and the most that answer connections.", show_default="CPU limit")
    ] = msgspec.field(default_factory=available_cpus)
    inline_below: Annotated[
        int,
        Meta(ge=0),
        flag("Answer smaller bodies in the front process; 0 sends all to the workers.", metavar="SIZE"),
    ] = 16384

    # A size of zero stands for its default, which `__post_init__` derives.
    max_memory: Annotated[
        Size,
        flag(
            "Memory for all the server's processes.",
            show_default="the container's limit, else 512 MiB and 256 MiB for each further worker",
        ),
    ] = 0
    passage_cache_bytes: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        flag(
            "The cache of chats' passages, which all processes share; 0 turns it off.",
            metavar="SIZE",
            show_default="1/32, up to 24 MiB",
        ),
    ] = None
    max_body_bytes: Annotated[Size, flag("Largest request body.", show_default="1/16, up to 32 MiB")] = 0
    max_batch_size: Annotated[Count, flag("Most items in a batch.")] = 65536
    max_padded_tokens: Annotated[Count, flag("Most tokens in a padded batch.")] = 1 << 23
    max_detailed_tokens: Annotated[
        Count, flag("Most tokens in a request whose tokens or offsets are returned.")
    ] = 1 << 21
    max_queue_requests: Annotated[Count, flag("Most requests waiting for or using a worker.")] = 512
    max_queue_bytes: Annotated[
        Size, flag("Most bytes of requests and replies held at once.", show_default="1/4 of --max-memory")
    ] = 0
    max_queue_wait: Annotated[
        Seconds, flag("Refuse a request that would wait more seconds for a worker.")
    ] = 2
    deadline: Annotated[Seconds, flag("Seconds that a job may run, and that it may wait to.")] = 30
    client_timeout: Annotated[Seconds, flag("Seconds to send a request, and to read a reply.")] = 30
    keep_alive: Annotated[Count, flag("Seconds that an idle connection stays open.")] = 120
    drain_delay: Annotated[float, Meta(ge=0), flag("Seconds to go on accepting requests after SIGTERM.")] = 1

    log_format: Annotated[Literal["text", "json"], flag("Format of the log.")] = "text"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], flag("The least that is logged.")] = (
        "info"
    )
    access_log: Annotated[bool, flag("Log a line for each request.")] = False

    def __post_init__(self) -> None:
        memory = self.max_memory or memory_limit() or (self.workers + 1) * 256 * MIB
        derived = {
            "max_memory": memory,
            "max_body_bytes": min(memory // 16, 32 * MIB),
            "max_queue_bytes": memory // 4,
        }
        for name, size in derived.items():
            msgspec.structs.force_setattr(self, name, getattr(self, name) or size)
        if self.passage_cache_bytes is None:
            msgspec.structs.force_setattr(self, "passage_cache_bytes", min(memory // 32, 24 * MIB))

    def engine_keys(self) -> dict[str, str | None]:
        """By URL, for each engine that is followed."""
        holders = [*self.models.values(), *([self] if self.sources else ())]
        return {each.engine_url: each.engine_key for each in holders if each.engine_url}

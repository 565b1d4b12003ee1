"""What an operator can set. Each field is a flag of `tokmap serve`, which describes it."""

from dataclasses import dataclass, field
from typing import Any, Literal

MIB = 1 << 20


@dataclass(frozen=True)
class Settings:
    sources: tuple[str, ...] = ()
    revision: str | None = None
    aliases: tuple[str, ...] = ()

    host: str = "127.0.0.1"
    port: int = 8000
    uds: str | None = None
    api_key: str | None = field(default=None, repr=False)
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None

    workers: int = 1
    inline_below: int = 16384

    max_body_bytes: int = 32 * MIB
    max_batch_size: int = 65536
    max_padded_tokens: int = 1 << 23
    max_detailed_tokens: int = 1 << 21
    max_queue_requests: int = 512
    max_queue_bytes: int = 128 * MIB
    max_queue_wait: float = 2
    deadline: float = 30
    client_timeout: float = 30
    keep_alive: int = 120
    drain_delay: float = 1

    # The template's source, not its path.
    chat_template: str | None = None
    chat_template_content_format: Literal["auto", "string", "openai"] = "auto"
    default_chat_template_kwargs: dict[str, Any] = field(default_factory=dict)
    trust_request_chat_template: bool = False
    exclude_tools_when_tool_choice_none: bool = False
    max_model_len: int | None = None

    log_format: Literal["text", "json"] = "text"
    log_level: str = "info"

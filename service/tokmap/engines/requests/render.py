"""What a request to a render route says besides its chat: its lengths, and what is copied to the reply."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.errors import Malformed
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.requests.responses import Object, ResponsesRequest
from tokmap.errors import InputError
from tokmap.spec import MAX_IDS

DEFAULT_COMPLETION_TOKENS = 16
Id = Annotated[int, msgspec.Meta(ge=0, lt=MAX_IDS)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]
_Salt = Annotated[str, msgspec.Meta(min_length=1, max_length=1024)]


class RenderFields(msgspec.Struct, kw_only=True):
    model: str | None = None
    max_tokens: Count | None = None
    truncate_prompt_tokens: Annotated[int, msgspec.Meta(ge=-1, le=2**63 - 1)] | None = None
    truncation_side: Literal["left", "right"] | None = None
    return_token_offsets: bool | None = False
    use_beam_search: bool = False
    add_special_tokens: bool = True
    echo: bool | None = False
    # Only copied to the reply.
    request_id: str | None = None
    cache_salt: _Salt | None = None
    ignore_eos: bool = False
    priority: int = 0
    stream: bool | None = False
    return_token_ids: bool | None = None


class RenderCompletion(RenderFields, kw_only=True):
    prompt: str | list[str | Id | list[Id]] | None = None
    suffix: str | None = None
    prompt_embeds: str | list[str] | None = None

    def prompts(self, limit: int) -> list[str | list[int]]:
        given: Any = self.prompt
        if not given:
            raise InputError("prompt must be given and not be empty", "prompt")
        if isinstance(given, str) or (kinds := set(map(type, given))) == {int}:
            return [given]
        if len(kinds) > 1:
            raise Malformed("prompt must hold only strings, only ids or only lists of ids", "prompt")
        if len(given) > limit:
            raise InputError(f"prompt holds {len(given)} prompts; the limit is {limit}", "prompt")
        return list(given)


class KvTransferParams(msgspec.Struct):
    prompt_token_ids: Annotated[list[Id], msgspec.Meta(min_length=1)] | None = None


class RenderOptions(RenderFields, kw_only=True):
    """What a chat request says besides its chat. The requests of the other APIs are put in these terms."""

    add_special_tokens: bool = False
    # vLLM reads the first only if there is no second.
    max_tokens: int | None = None
    max_completion_tokens: Count | None = None
    kv_transfer_params: KvTransferParams | None = None
    return_prompt_text: bool | None = None


if TYPE_CHECKING:

    class RenderChat(Chat, RenderOptions, kw_only=True): ...

else:
    # A Struct cannot inherit fields from two others.
    RenderChat = msgspec.defstruct(
        "RenderChat",
        [(field.name, field.type, field.default) for field in msgspec.structs.fields(RenderOptions)],
        bases=(Chat,),
        kw_only=True,
    )


class MessagesTransferParams(KvTransferParams):
    do_remote_decode: bool | None = None


class RenderMessages(MessagesRequest, kw_only=True):
    max_tokens: Positive
    stream: bool | None = False
    cache_salt: _Salt | None = None
    kv_transfer_params: MessagesTransferParams | None = None

    def options(self) -> RenderOptions:
        return RenderOptions(
            model=self.model,
            max_tokens=self.max_tokens,
            stream=self.stream,
            cache_salt=self.cache_salt,
            kv_transfer_params=self.kv_transfer_params,
        )

    def check_thinking(self) -> None:
        thinking, transfer = self.thinking, self.kv_transfer_params
        # A prefill pod is sent max_tokens=1 with the client's budget.
        if transfer and transfer.do_remote_decode:
            return
        if thinking and thinking.type == "enabled" and (thinking.budget_tokens or 0) >= self.max_tokens:
            raise Malformed("thinking.budget_tokens must be less than max_tokens", "thinking")


class RenderResponses(ResponsesRequest, kw_only=True):
    model: str | None = None
    max_output_tokens: Positive | None = None
    truncation: Literal["auto", "disabled"] | None = "disabled"
    # Only copied to the reply.
    request_id: Annotated[str, msgspec.Meta(max_length=1024)] | None = None
    cache_salt: _Salt | None = None
    ignore_eos: bool = False
    priority: int = 0
    stream: bool | None = False

    def options(self) -> RenderOptions:
        return RenderOptions(
            model=self.model,
            max_tokens=self.max_output_tokens,
            truncate_prompt_tokens=None if self.truncation == "disabled" else -1,
            cache_salt=self.cache_salt,
            ignore_eos=self.ignore_eos,
            priority=self.priority,
            stream=self.stream,
        )


class CountResponses(RenderResponses, kw_only=True):
    """OpenAI's call for counting needs no field, and takes null for any."""

    input: str | list[Object] | None = None  # type: ignore[assignment]
    tool_choice: Literal["auto", "none", "required"] | Object | None = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        self.tool_choice = self.tool_choice or "auto"
        if self.input is None:
            # The least that an engine would run.
            self.input = [] if self.instructions else ""


class Answered(RenderOptions, kw_only=True):
    """A request of any API, to which a live engine's ids have been added: all of them, for each prompt."""

    engine_ids: list[list[Id]]
    add_special_tokens: bool | None = None  # type: ignore[assignment]
    max_output_tokens: int | None = None
    truncation: str | None = None


def forget(names: tuple[str, ...], *requests: msgspec.Struct) -> None:
    """Gives the fields of these names their defaults again."""
    for request in requests if names else ():
        defaults = zip(
            reversed(request.__struct_fields__), reversed(request.__struct_defaults__), strict=False
        )
        for name, default in defaults:
            if name in names:
                setattr(request, name, default)

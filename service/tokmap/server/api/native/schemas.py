"""The bodies of tokmap's own routes. They validate requests and make the OpenAPI document."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from tokmap.engines.requests.chat import ReasoningEffort, TokenId
from tokmap.runtime.lengths import Side, Strategy

Length = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Span = Annotated[list[int], Meta(min_length=2, max_length=2, description="[start, end] in code points.")]
Detail = Literal[
    "tokens",
    "offsets",
    "type_ids",
    "attention_mask",
    "special_tokens_mask",
    "overflowing",
    "kinds",
    "prompt",
    "word_ids",
    "sequence_ids",
]
_Details = Annotated[list[Detail], Meta(max_length=16)]
_ChatDetails = Annotated[list[Literal[Detail, "message_indices", "assistant_mask"]], Meta(max_length=16)]
_Truncate = Annotated[Length | bool | None, Meta(description="A length, or true for the model's.")]
_Stride = Annotated[Length, Meta(description="The tokens that each `overflowing` window repeats.")]


class _Request(Struct, kw_only=True, forbid_unknown_fields=True):
    model: Annotated[str | None, Meta(description="Needed only when several models are served.")] = None


class _TextOptions(_Request, kw_only=True):
    add_special_tokens: Annotated[
        bool | None, Meta(description="By default true for text, and false for messages.")
    ] = None
    parse_special_tokens: Annotated[
        bool, Meta(description="False keeps a special token typed in the text as plain text.")
    ] = True


class ChatFields(_TextOptions, kw_only=True):
    messages: list[dict[str, Any]] | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: str | dict[str, Any] | None = None
    documents: list[dict[str, str]] | None = None
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    reasoning_effort: ReasoningEffort | None = None
    response_format: dict[str, Any] | None = None


class TextOrChat(ChatFields, kw_only=True):
    text: str | None = None
    pair: str | None = None


class CountRequest(TextOrChat, kw_only=True):
    """Give either `text` or `messages`."""

    by_message: Annotated[bool, Meta(description="Counts each of `messages` too.")] = False


class EncodeRequest(TextOrChat, kw_only=True):
    """Give one of `text`, `words` and `messages`."""

    words: Annotated[list[str] | None, Meta(description="A text that is already split into words.")] = None
    pair: Annotated[str | list[str] | None, Meta(description="A list of words, with `words`.")] = None  # type: ignore[assignment]
    truncate: _Truncate = None
    truncate_side: Side = "right"
    truncate_strategy: Strategy = "longest_first"
    stride: _Stride = 0
    details: _ChatDetails = field(default_factory=list, name="return")


class BatchOptions(_TextOptions, kw_only=True):
    truncate: _Truncate = None
    truncate_side: Side = "right"
    truncate_strategy: Strategy = "longest_first"
    stride: _Stride = 0
    details: _Details = field(default_factory=list, name="return")
    pad: Annotated[Length | bool | None, Meta(description="A length, or true for the longest.")] = None
    pad_side: Side = "right"
    pad_to_multiple_of: Annotated[int, Meta(ge=1, le=2**24)] | None = None
    pad_id: Annotated[Length | None, Meta(description="For a model that has no pad token.")] = None

    def __post_init__(self) -> None:
        if self.pad is None and self.pad_to_multiple_of:
            self.pad = True


class EncodeBatchRequest(BatchOptions, kw_only=True):
    texts: list[str]
    pairs: list[str] | None = None


class CountBatchRequest(_TextOptions, kw_only=True):
    texts: list[str]
    pairs: list[str] | None = None


class DecodeOptions(_Request, kw_only=True):
    skip_special_tokens: bool = True


class DecodeRequest(DecodeOptions, kw_only=True):
    ids: list[TokenId]


class DecodeBatchRequest(DecodeOptions, kw_only=True):
    ids: list[list[TokenId]]


class DecodeStreamRequest(DecodeOptions, kw_only=True):
    ids: Annotated[list[TokenId], Meta(description="The ids since the last request.")] = []
    state: Annotated[str | None, Meta(description="The last reply's `state`.")] = None
    prompt: Annotated[
        list[TokenId] | None, Meta(description="In the first request, the ids that the stream comes after.")
    ] = None
    final: Annotated[bool, Meta(description="Flushes what is held back.")] = False


class EncodeReply(Struct):
    """The optional fields are present when `return` names them."""

    ids: list[int]
    count: int
    tokens: list[str] = []
    offsets: list[Span] = []
    type_ids: list[int] = []
    attention_mask: list[int] = []
    special_tokens_mask: list[int] = []
    word_ids: list[int | None] = []
    sequence_ids: list[int | None] = []
    kinds: list[Literal["plain", "special", "added", "unknown"]] = []
    prompt: Annotated[str, Meta(description="The text that the offsets count through.")] = ""
    message_indices: Annotated[list[int], Meta(description="Each token's message, or -1.")] = []
    assistant_mask: Annotated[list[int], Meta(description="1 where the model would have written it.")] = []
    overflowing: "list[EncodeReply]" = []


class EncodeBatchReply(Struct):
    results: list[EncodeReply]


class CountReply(Struct):
    """`by_message` and `other` are present when `by_message` was asked for."""

    count: int
    by_message: list[int] = []
    other: Annotated[int, Meta(description="The tokens of no message, such as the generation prompt.")] = 0


class CountBatchReply(Struct):
    counts: list[int]


class DecodeReply(Struct):
    text: str


class DecodeBatchReply(Struct):
    results: list[DecodeReply]


class DecodeStreamReply(Struct):
    text: str
    state: str


class SpecialToken(Struct):
    token: str
    id: int | None


class ServedModel(Struct):
    name: str
    aliases: list[str]
    vocab_size: int
    max_length: int | None
    special_tokens: Annotated[dict[str, SpecialToken], Meta(description="By role: bos, eos, cls...")]
    has_chat_template: bool
    load_path: Literal["binary", "fallback"]
    renderer: Annotated[str, Meta(description="The chat format, or `refused: ` and why.")]
    digest: Annotated[str, Meta(description="Of the tokenizer, the template and the flags that change ids.")]


class ModelsReply(Struct):
    models: list[ServedModel]


class VersionReply(Struct):
    version: str
    format_version: int
    layout_version: int
    simd: str


class ProbeReply(Struct):
    status: Literal["ok"]

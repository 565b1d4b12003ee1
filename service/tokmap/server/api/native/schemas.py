"""The bodies of tokmap's own routes. They validate requests and make the OpenAPI document."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Length = Annotated[int, Meta(ge=0, le=2**31 - 1)]
# The tokenizer checks the range, faster than the parser would.
TokenId = Annotated[int, Meta(extra_json_schema={"minimum": 0})]
Span = Annotated[list[int], Meta(min_length=2, max_length=2, description="[start, end] in code points.")]
Detail = Literal["tokens", "offsets", "type_ids", "attention_mask", "special_tokens_mask"]


class _Request(Struct, kw_only=True, forbid_unknown_fields=True):
    model: Annotated[str | None, Meta(description="Needed only when several models are served.")] = None


class EncodeOptions(_Request, kw_only=True):
    add_special_tokens: Annotated[
        bool | None, Meta(description="By default true for text, and false for messages.")
    ] = None
    parse_special_tokens: Annotated[
        bool, Meta(description="False keeps a special token typed in the text as plain text.")
    ] = True
    truncate: Annotated[Length | bool | None, Meta(description="A length, or true for the model's.")] = None
    truncate_side: Literal["right", "left"] = "right"
    details: Annotated[list[Detail], Meta(max_length=16)] = field(default_factory=list, name="return")


class EncodeRequest(EncodeOptions, kw_only=True):
    """Give either `text` or `messages`."""

    text: str | None = None
    pair: str | None = None
    messages: list[dict[str, Any]] | None = None
    tools: list[dict[str, Any]] | None = None


class BatchOptions(EncodeOptions, kw_only=True):
    pad: Annotated[Length | bool | None, Meta(description="A length, or true for the longest.")] = None


class EncodeBatchRequest(BatchOptions, kw_only=True):
    texts: list[str]
    pairs: list[str] | None = None


class CountRequest(_Request, kw_only=True):
    """Give either `text` or `messages`."""

    text: str | None = None
    messages: list[dict[str, Any]] | None = None
    tools: list[dict[str, Any]] | None = None
    add_special_tokens: bool | None = None


class DecodeOptions(_Request, kw_only=True):
    skip_special_tokens: bool = True


class DecodeRequest(DecodeOptions, kw_only=True):
    ids: list[TokenId]


class DecodeBatchRequest(DecodeOptions, kw_only=True):
    ids: list[list[TokenId]]


class DecodeStreamRequest(DecodeOptions, kw_only=True):
    ids: Annotated[list[TokenId], Meta(description="The ids since the last request.")] = []
    state: Annotated[str | None, Meta(description="The last reply's `state`.")] = None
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


class EncodeBatchReply(Struct):
    results: list[EncodeReply]


class CountReply(Struct):
    count: int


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

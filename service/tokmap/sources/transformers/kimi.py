"""Kimi K2 and Moonlight, whose folders hold a rank file and Python code with its pattern."""

from tokmap.errors import SourceError
from tokmap.sources import build, vocabulary
from tokmap.sources.documents import show
from tokmap.sources.formats import ranks
from tokmap.sources.locate import file_names
from tokmap.sources.transformers import roles
from tokmap.sources.transformers.config import Config, Declared, content
from tokmap.sources.transformers.names import class_names
from tokmap.spec import AddedToken, Spec

_CLASSES = ("tokenization_kimi.TikTokenTokenizer", "tokenization_moonshot.TikTokenTokenizer")
_RESERVED_IDS = 256
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LEAD, _CONTRACTION = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = (
    rf"[\p{{Han}}]+|{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def is_named(config: Config) -> bool:
    """A fine-tuned model may name the class with its repository before it."""
    code = class_names.custom_code(config)
    return isinstance(code, list) and any(str(name).rpartition("--")[2] in _CLASSES for name in code)


def read(tokens: dict[bytes, int], config: Config) -> Spec:
    spec = ranks.spec(tokens, PATTERN)
    # The class hands tiktoken a long text in slices.
    spec.pre_tokenizers.insert(0, build.step("Slices", length=400_000, run=25_000))
    named = {
        role: content(token) for role, token in roles.merged({"bos": "[BOS]", "eos": "[EOS]"}, config).items()
    }
    specials = {*named.values(), *map(content, config.additional if config.extra is None else config.extra)}
    code = config.files.get(file_names.KIMI_CODE, b"")
    count = _RESERVED_IDS + 2 * (b"num_reserved_special_tokens + 2" in code)
    reserved = {
        token_id: Declared(f"<|reserved_token_{token_id}|>", special=True)
        for token_id in range(len(tokens), len(tokens) + count)
    }
    added = [
        AddedToken(t.content, token_id, t.special or t.content in specials, lstrip=t.lstrip, rstrip=t.rstrip)
        for token_id, t in (reserved | config.added).items()
    ]
    vocabulary.place_tokens(spec, added)
    if missing := set(named.values()) - {token.content for token in added}:
        raise SourceError(f"its config's added_tokens_decoder lacks the token {show(min(missing))}")
    spec.info = config.info()
    spec.info.roles, spec.info.sorts_tools = named, b"deep_sort_dict" in code
    return spec

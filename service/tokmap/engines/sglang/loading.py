"""How SGLang's tokenizer differs from the one that AutoTokenizer gives, which a compiled model holds.

SGLang loads the class that the config declares even where AutoTokenizer would not. It then restores the
file's own split if the class has one of another type, and the BOS that transformers 4 would have added.
"""

from tokmap.chat.renderer import ChatModel
from tokmap.engines.engine import Amendments
from tokmap.errors import UnsupportedError
from tokmap.format.spec_sections import Components
from tokmap.spec import Step

_GENERIC = "TokenizersBackend"
# Of the classes that chat models declare: the types of their pre-tokenizer and of their normalizers,
# and the roles for which they have a token of their own.
_CLASSES = {
    "CohereTokenizer": ("Sequence", ["NFC"], "bos eos unk sep pad cls mask"),
    "GPT2Tokenizer": ("ByteLevel", [], "bos eos unk"),
    "GPTNeoXTokenizer": ("ByteLevel", ["NFC"], "bos eos unk pad"),
    "GemmaTokenizer": ("Split", ["Replace"], "bos eos unk pad mask"),
    "LlamaTokenizer": ("Metaspace", [], "bos eos unk"),
    "Qwen2Tokenizer": ("Sequence", ["NFC"], "eos unk pad"),
    "Qwen3_5Tokenizer": ("Sequence", ["NFC"], "eos unk pad"),
}
_ADDING_BOS = (
    *(f"{name}Tokenizer{fast}" for name in ("Llama", "CodeLlama", "Gemma") for fast in ("", "Fast")),
    "CohereTokenizerFast",
)
# What is taken from the file, or set here.
_RESTORED = {"normalizers", "pre_tokenizers", "decoders", "post_processors", "roles"}


def uses_mistral_common(model: ChatModel, tokenizer_mode: str) -> bool:
    """AutoTokenizer takes a tekken.json, whose tokens are bytes, but no SentencePiece file of Mistral's."""
    return tokenizer_mode == "mistral" or bool(model.info.mistral and model.token_to_id("Ġ") is not None)


def amendments(file: Components, rebuilt: Components) -> Amendments | None:
    config = file.info.tokenizer_config
    declared, bos = str(config.get("tokenizer_class")), rebuilt.info.roles.get("bos")
    splits_as_file, post_processors = _splits_as_file(file, rebuilt, declared), rebuilt.post_processors
    if declared in _ADDING_BOS and config.get("add_bos_token") is not False:
        ids = [token.id for token in rebuilt.added_tokens if token.content == bos]
        post_processors = [_adding(bos, ids[0])] if bos and ids else []
    is_amended = splits_as_file or post_processors is not rebuilt.post_processors
    return Amendments(splits_as_file, post_processors) if is_amended else None


def _splits_as_file(file: Components, rebuilt: Components, declared: str) -> bool:
    if not (facts := file.info.engine) or file.info.source_format != "tokenizer.json":
        return False
    if facts.tokenizer_class == _GENERIC:
        # Otherwise it is Mistral's own pipeline.
        if rebuilt.parses_special_tokens:
            _check_declared(declared.removesuffix("Fast"), file)
        return False
    own, built = _split_type(file), _split_type(rebuilt)
    if not own or not built or own == built:
        return False
    if others := set(facts.differences) - _RESTORED:
        raise _unsupported(f"it takes the file's split, but the {min(others)} of the class {declared}")
    return True


def _adding(bos: str, bos_id: int) -> Step:
    first, second = (
        [{"SpecialToken": {"id": bos, "type_id": at}}, {"Sequence": {"id": text, "type_id": at}}]
        for at, text in enumerate("AB")
    )
    tokens = {bos: {"id": bos, "ids": [bos_id], "tokens": [bos]}}
    return {"type": "TemplateProcessing", "single": first, "pair": first + second, "special_tokens": tokens}


def _split_type(pipeline: Components) -> str | None:
    steps = pipeline.pre_tokenizers
    return "Sequence" if len(steps) > 1 else steps[0]["type"] if steps else None


def _check_declared(name: str, file: Components) -> None:
    """The compiled model has the file's pipeline only, so the class must come to the same."""
    if name in ("None", _GENERIC, "PreTrainedTokenizer"):
        return
    if name not in _CLASSES:
        raise _unsupported(
            f"it may rebuild the pipeline as a {name[:100]}, where other engines keep the file's"
        )
    (split, normalizers, roles), own = _CLASSES[name], _split_type(file)
    for role in roles.split():
        if role not in file.info.roles and f"{role}_token" not in file.info.tokenizer_config:
            raise _unsupported(f"it takes a {name}'s own {role}_token, since tokenizer_config.json has none")
    is_alike = own != split or [step["type"] for step in file.normalizers] == normalizers
    if own == split == "Metaspace":
        config, step = file.info.tokenizer_config, file.pre_tokenizers[0]
        scheme = (
            "never"
            if config.get("add_prefix_space") is False
            else "always"
            if config.get("legacy")
            else "first"
        )
        is_alike = is_alike and (step["prepend_scheme"], step["split"]) == (scheme, False)
    if not own or not is_alike or file.model.get("ignore_merges"):
        raise _unsupported(f"it rebuilds the pipeline as a {name}, where other engines keep the file's")


def _unsupported(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"SGLang's ids are not supported for this model: {reason}. "
        "--ids-of file gives the ids of its tokenizer file, which may differ"
    )

"""Special tokens by role, and the tokens that a config adds to a tokenizer."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from tokmap.sources import vocabulary
from tokmap.sources.transformers.config import ROLES, Config, Declared, Token, content
from tokmap.spec import AddedToken, Spec

_CUSTOMARY = {
    "bos": ("<s>", "<bos>", "<|begin_of_text|>", "<|startoftext|>", "<｜begin▁of▁sentence｜>"),
    "eos": ("</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>", "<｜end▁of▁sentence｜>"),
    "unk": ("<unk>", "[UNK]"),
    "sep": ("[SEP]",),
    "pad": ("<pad>", "[PAD]", "<|padding|>", "<|finetune_right_pad_id|>", "<｜▁pad▁｜>"),
    "cls": ("[CLS]",),
    "mask": ("<mask>", "[MASK]"),
}


def merged(defaults: Mapping[str, Token | None], config: Config) -> dict[str, Token]:
    """The config's roles over a class's defaults, in the order in which transformers adds them."""
    roles = dict.fromkeys(ROLES) | dict(defaults) | config.roles
    return {role: token for role, token in roles.items() if token is not None and content(token)}


def config_tokens(
    config: Config, roles: Mapping[str, Token], extra: Iterable[Token], present: Collection[AddedToken] = ()
) -> list[AddedToken]:
    """What to add to those `present`: the config's numbered tokens, then any other roles and extras."""
    named = {content(token) for token in roles.values()}
    listed = {*(token.content for token in present), *(token.content for token in config.added.values())}
    unchanged = {replace(token, id=0) for token in present}
    numbered = [token for token in config.added.values() if token.added() not in unchanged]
    others = [token for token in [*roles.values(), *extra] if content(token) not in listed]
    declared = [Declared(content=t, special=True) if isinstance(t, str) else t for t in [*numbered, *others]]
    return list(dict.fromkeys(token.added(special=token.content in named) for token in declared))


def extend(spec: Spec, config: Config, defaults: Mapping[str, Token | None]) -> None:
    """Gives a finished pipeline its roles and further tokens. The tokens that it has keep their flags."""
    present = {token.content for token in spec.added_tokens}
    extra = config.additional if config.extra is None else config.extra
    tokens = config_tokens(config, merged({}, config), extra, spec.added_tokens)
    if further := [token for token in tokens if token.content not in present]:
        vocabulary.add_tokens(spec, further)

    roles = merged({**spec.info.roles, **defaults}, config)
    # A chat template must not see a token that transformers would leave undefined.
    if not roles and not spec.info.chat_templates:
        roles = merged(inferred(spec), config)
    added = {token.content for token in spec.added_tokens}
    spelled = {role: content(token) for role, token in roles.items()}
    spec.info.roles = {
        role: token for role, token in spelled.items() if token in added or token in spec.vocab
    }


def inferred(spec: Spec) -> dict[str, str]:
    """The roles that the pipeline shows, and those of special tokens with customary names."""
    specials = {token.content for token in spec.added_tokens if token.special}
    roles = {role: name for role, names in _CUSTOMARY.items() for name in reversed(names) if name in specials}
    if specials == {"<|endoftext|>"}:  # GPT-2's only special token
        roles |= dict.fromkeys(("bos", "unk"), "<|endoftext|>")
    unk_id = spec.model.get("unk_id")
    if unk := (spec.model.get("unk_token") if unk_id is None else spec.vocab[unk_id]):
        roles["unk"] = unk
    for step in spec.post_processors:
        if "cls" in step:
            roles |= {"cls": step["cls"][0], "sep": step["sep"][0]}
        elif single := step.get("single"):
            first, last = (piece.get("SpecialToken", {}).get("id") for piece in (single[0], single[-1]))
            both = {"cls": first, "sep": last} if first and last else {}
            ends = {"bos": first, "eos": last} if first != "[CLS]" else {}
            roles = {role: token for role, token in (both | ends).items() if token} | roles
    return roles

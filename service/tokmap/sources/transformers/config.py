"""What the config files of a model folder say, merged as transformers 5 merges them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from msgspec import Meta

from tokmap.errors import SourceError
from tokmap.sources.documents import checked, config_json, reading, show, text
from tokmap.sources.locate import file_names
from tokmap.spec import AddedToken, ModelInfo

ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")

_SAMPLING = ("repetition_penalty", "temperature", "top_k", "top_p", "min_p", "max_new_tokens")


@dataclass(frozen=True)
class Declared:
    """A token that a config spells out with flags, where a plain string would do."""

    content: str
    special: bool = False
    # None follows `special`, which a role may yet switch on.
    normalized: bool | None = None
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False

    @classmethod
    def of(cls, token: AddedToken) -> "Declared":
        return cls(**{name: value for name, value in vars(token).items() if name != "id"})

    def added(self, *, special: bool = False) -> AddedToken:
        special = special or self.special
        normalized = not special if self.normalized is None else self.normalized
        return AddedToken(self.content, 0, special, normalized, self.single_word, self.lstrip, self.rstrip)


@dataclass
class _NamedTemplate:
    name: str
    template: str


Token = str | Declared


def content(token: Token) -> str:
    return token if isinstance(token, str) else token.content


class Config:
    """Built from no files, it is the config of a source that is a single file."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = files
        self.model = self.json(file_names.MODEL_CONFIG)
        self.settings = self.json(file_names.TOKENIZER_CONFIG)
        self.sentences = next(filter(None, map(self.json, file_names.SENTENCE_CONFIGS)), {})
        # A role set to null has no token, whatever the tokenizer class's default is.
        self.roles: dict[str, Token | None] = {}
        # Further special tokens. Where `extra` is a list, even an empty one, it hides `additional`.
        self.extra: list[Token] | None = None
        self.additional: list[Token] = []
        # By the id that the config expects, which decides only their order.
        self.added: dict[int, Declared] = {}

        with reading(file_names.TOKENIZER_CONFIG):
            self._read_settings()
        if "added_tokens_decoder" not in self.settings:
            self._read_legacy_files()
        self._templates = self._chat_templates()

    @property
    def model_type(self) -> str | None:
        model_type = self.model.get("model_type")
        return model_type if isinstance(model_type, str) and model_type else None

    @property
    def architectures(self) -> list[str]:
        listed = self.model.get("architectures")
        return [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []

    @property
    def lowers_roles(self) -> bool:
        return "max_seq_length" in self.sentences and bool(self.sentences.get("do_lower_case"))

    def number(self, name: str, default: int) -> int:
        place = f"{file_names.TOKENIZER_CONFIG}: {name}"
        value: int = checked(Annotated[int, Meta(ge=0, le=100_000)], self.settings.get(name, default), place)
        return value

    def flag(self, name: str, default: bool | None) -> bool | None:
        value: bool | None = checked(
            bool | None, self.settings.get(name, default), f"{file_names.TOKENIZER_CONFIG}: {name}"
        )
        return value

    def info(self) -> ModelInfo:
        """What the configs state outright."""
        bulky = ("chat_template", "added_tokens_decoder")
        generation = self.json(file_names.GENERATION_CONFIG)
        return ModelInfo(
            generation={key: generation[key] for key in _SAMPLING if generation.get(key) is not None},
            chat_templates=self._templates,
            model_type=self.model_type,
            architectures=self.architectures,
            tokenizer_config={key: self.settings[key] for key in sorted(self.settings) if key not in bulky},
        )

    def json(self, name: str) -> dict[str, Any]:
        with reading(name):
            return config_json(self.files[name]) if name in self.files else {}

    def _read_settings(self) -> None:
        settings = dict(self.settings)
        if "additional_special_tokens" in settings and not settings.get("extra_special_tokens"):
            settings["extra_special_tokens"] = settings.pop("additional_special_tokens")
        self._read_tokens(settings, special=False)
        decoder: dict[int, Declared] = checked(
            dict[int, Declared], settings.get("added_tokens_decoder") or {}, "added_tokens_decoder"
        )
        self.added = dict(sorted(decoder.items()))

    def _read_legacy_files(self) -> None:
        special_tokens = self.json(file_names.SPECIAL_TOKENS)
        with reading(file_names.SPECIAL_TOKENS):
            self._read_tokens(special_tokens, special=True)
        named = [self.roles.get(role) for role in ROLES]
        specials = {content(token) for token in [*named, *(self.extra or [])] if token}
        ids: dict[str, int] = checked(
            dict[str, int], self.json(file_names.ADDED_TOKENS), file_names.ADDED_TOKENS
        )
        self.added = {
            token_id: Declared(content=token, special=token in specials, normalized=token not in specials)
            for token, token_id in sorted(ids.items(), key=lambda item: item[1])
        }

    def _read_tokens(self, settings: dict[str, Any], *, special: bool) -> None:
        def tokens(key: str, values: object) -> list[Token]:
            found: list[Token] = checked(list[Token], values or [], key)
            return [replace(t, special=True) if special and isinstance(t, Declared) else t for t in found]

        extra = settings.get("extra_special_tokens")
        named = {key: value for key, value in settings.items() if key.endswith("_token")}
        for key, value in (named | (extra if isinstance(extra, dict) else {})).items():
            role = key.removesuffix("_token")
            if isinstance(value, str) or (isinstance(value, dict) and "content" in value):
                (self.roles[role],) = tokens(key, [value])
            elif value is None:
                self.roles[role] = None
            elif role in ROLES:
                raise SourceError(f"{key} must be a token or null, not {show(value)}")
        if "extra_special_tokens" in settings and not isinstance(extra, dict):
            self.extra = [*(self.extra or []), *tokens("extra_special_tokens", extra)]
        if "additional_special_tokens" in settings:
            self.additional = tokens("additional_special_tokens", settings["additional_special_tokens"])

    def _chat_templates(self) -> dict[str, str]:
        templates = {}
        for name, data in sorted(self.files.items(), reverse=True):
            if name.endswith(".jinja"):
                key = name.removeprefix(file_names.TEMPLATE_FOLDER).removesuffix(".jinja")
                with reading(name):
                    # transformers leaves a byte-order mark in the template, and so in every prompt.
                    source = text(data, keep_mark=True)
                templates["default" if name == file_names.TEMPLATE else key] = source.replace("\r\n", "\n")
        if templates:
            return dict(sorted(templates.items()))
        # A multimodal model may keep its only template with its processor, in chat_template.json.
        stored = self.settings.get("chat_template") or self.json(file_names.PROCESSOR_TEMPLATE).get(
            "chat_template"
        )
        if isinstance(stored, list):
            entries: list[_NamedTemplate] = checked(list[_NamedTemplate], stored, "chat_template")
            return {entry.name: entry.template for entry in entries}
        if isinstance(stored, str):
            return {"default": stored}
        return checked(dict[str, str], stored or {}, "chat_template")

"""The pipeline that vLLM runs for a model folder: AutoTokenizer's, with what vLLM then does to it."""

import copy
import re
from dataclasses import replace

import numpy as np

from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources import build, equivalence, vocabulary
from tokmap.sources.documents import show
from tokmap.sources.formats import components, tokenizer_json
from tokmap.sources.formats.detect import Found
from tokmap.sources.transformers import roles
from tokmap.sources.transformers.classes import CLASSES, GENERIC, Ends
from tokmap.sources.transformers.config import ROLES, Config, Declared, content
from tokmap.sources.transformers.names import class_names
from tokmap.sources.transformers.pipelines import Parts
from tokmap.spec import ENGINE, AddedToken, EngineInfo, ModelInfo, Spec, Step

_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_TEKKEN_PATTERN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_MISTRAL_TYPES = (None, "mistral", "mistral3", "ministral", "pixtral", "voxtral")
_SMALL_VOCABULARY = 100_000


def attach(spec: Spec, bare: Spec | None, found: Found, config: Config, hub_id: str | None) -> None:
    """Adds the engine's pipeline. `bare` is the file without the configs, unless `spec` follows them."""
    is_pipeline = found.source_format == "tokenizer.json"
    name = (
        class_names.pipeline_class(config, found.data, hub_id)
        if is_pipeline
        else class_names.class_name(config)
    )
    spec.info.engine = facts = EngineInfo(name or GENERIC)
    try:
        if bare is None:
            engine = replace(spec, info=ModelInfo(roles=spec.info.roles))
        else:
            engine = _rebuilt(bare, found, copy.copy(config), name or GENERIC)
        _lower_roles(engine, config)
        # vLLM works on copies, which are made through JSON.
        scores = [tokenizer_json.reference_float(repr(score)) for score in engine.scores.tolist()]
        engine.scores = np.array(scores, np.float64)
        facts.differences = equivalence.reconcile(spec, engine)
    except (SourceError, UnsupportedError) as error:
        facts.refusal = str(error)
    if facts.differences:
        spec.pipelines[ENGINE] = replace(engine, pipelines={})


def _rebuilt(bare: Spec, found: Found, config: Config, name: str) -> Spec:
    _check_supported(config, name)
    is_pipeline = found.source_format == "tokenizer.json"
    document = found.document if is_pipeline else {}
    if "added_tokens_decoder" not in config.settings:
        listed = tokenizer_json.added_tokens(document.get("added_tokens", []))
        config.added = dict(
            sorted((config.added | {token.id: Declared.of(token) for token in listed}).items())
        )
    chosen = CLASSES[name]
    padding = document.get("padding")
    pad = padding.get("pad_token") if isinstance(padding, dict) else None
    named = chosen.named(config, {"pad": pad} if isinstance(pad, str) else None)
    spelled = {role: content(token) for role, token in named.items()}

    pipeline = chosen.pipeline if is_pipeline and not chosen.keeps_file else None
    if pipeline is None:
        spec = replace(bare)
    else:
        spec = pipeline(Parts(_tokens(bare, found), _charsmap(found, bare), config, spelled))
    extra = chosen.additional(config, config.additional) if config.extra is None else config.extra
    tokens = roles.config_tokens(config, named, extra, spec.added_tokens)
    vocabulary.add_tokens(spec, tokens + chosen.added_again(config, named, extra))
    ends = Ends(config, spelled, vocabulary.all_ids(spec), bare.post_processors if is_pipeline else None)
    spec.post_processors = chosen.post_processors(ends)
    spec.parses_special_tokens = not config.flag("split_special_tokens", False)
    spec.info = ModelInfo(roles=spelled)
    if (
        config.flag("fix_mistral_regex", False)
        and len(ends.ids) > _SMALL_VOCABULARY
        and _is_old_mistral(config)
    ):
        _fix_mistral_regex(spec, document.get("pre_tokenizer") if pipeline is None else None)
    return spec


def _check_supported(config: Config, name: str) -> None:
    if (code := class_names.custom_code(config)) and not class_names.is_bypassed(config):
        raise UnsupportedError(f"it has tokenizer code of its own, {show(code)}")
    if name not in CLASSES:
        raise UnsupportedError(f"its tokenizer class is {name}")
    if config.settings.get("fast_tokenizer_files"):
        raise UnsupportedError("its config picks a tokenizer.json by version, with fast_tokenizer_files")


def _tokens(bare: Spec, found: Found) -> Spec:
    """A class gets the scores as Python parses them, and the merges without the file's subword prefix."""
    model = found.document["model"]
    if bare.model["type"] == "Unigram":
        return replace(bare, scores=np.array([score for _, score in model["vocab"]], np.float64))
    if bare.model["type"] == "BPE" and bare.model["continuing_subword_prefix"]:
        return replace(bare, merges=vocabulary.merge_ids(model["merges"], model["vocab"]))
    return bare


def _charsmap(found: Found, bare: Spec) -> list[Step]:
    """Nested sequences are not searched."""
    top = found.document.get("normalizer") or {}
    if all(step.get("type") != "Precompiled" for step in top.get("normalizers", [top])):
        return []
    return [step for step in bare.normalizers if step["type"] == "Precompiled"][:1]


def _is_old_mistral(config: Config) -> bool:
    major = re.match(r"[0-9]{1,9}", str(config.model.get("transformers_version") or "0"))
    return bool(config.model) and config.model_type in _MISTRAL_TYPES and (not major or int(major[0]) < 5)


def _fix_mistral_regex(spec: Spec, stored: dict[str, object] | None) -> None:
    """Tekken's pattern replaces a sequence's first member, and goes before a single step."""
    steps = spec.pre_tokenizers
    members = stored.get("pretokenizers") if stored else steps if len(steps) > 1 else None
    if isinstance(members, list) and members:
        rest = steps[len(components.steps(components.PRE_TOKENIZER, members[0])) :]
    elif not steps:
        return
    else:
        rest = [build.byte_level(use_regex=False)] if steps[0]["type"] == "Metaspace" else steps
    spec.pre_tokenizers = [build.isolate(_TEKKEN_PATTERN), *rest]


def _lower_roles(spec: Spec, config: Config) -> None:
    """Under sentence-transformers' do_lower_case, vLLM adds the special tokens again in lower case."""
    if config.lowers_roles:
        lowered = {role: token.lower() for role, token in spec.info.roles.items() if role in ROLES}
        vocabulary.add_tokens(spec, [AddedToken(token, 0) for token in lowered.values()])
        spec.info.roles = spec.info.roles | lowered

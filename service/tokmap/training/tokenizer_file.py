"""A Spec as the tokenizer.json that tokenizers reads."""

from dataclasses import replace

import orjson

from tokmap.compiler.split import grammars
from tokmap.errors import UnsupportedError
from tokmap.format import flat_export
from tokmap.sources import build, vocabulary
from tokmap.sources.transformers import roles
from tokmap.spec import Spec, Step


def portable(spec: Spec) -> Spec:
    """Refuses what cannot be trained, or what the file could not say."""
    if "dialect" in spec.model:
        raise UnsupportedError(
            "a tokenizer.json cannot follow llama.cpp; start from the model's own tokenizer"
        )
    if spec.model["type"] not in ("BPE", "WordPiece"):
        raise UnsupportedError(f"a {spec.model['type']} model cannot be trained; only BPE and WordPiece can")
    normalizers, splits = ([*map(_portable_step, steps)] for steps in (spec.normalizers, spec.pre_tokenizers))
    return replace(spec, normalizers=normalizers, pre_tokenizers=splits, pipelines={})


def _portable_step(step: Step) -> Step:
    if step["type"] == "Slices":
        raise UnsupportedError("a tokenizer.json cannot cut a text into slices, as this tokenizer does")
    if step["type"] == "SentencePieceMap":
        return build.step("Precompiled", precompiled_charsmap=step["precompiled_charsmap"])
    if "dialect" not in step:
        return step
    recognised = grammars.recognise([step])
    for pattern, grammar in grammars.known_patterns("oniguruma").items():
        if recognised == (grammar, 1):
            return build.isolate(pattern)
    raise UnsupportedError(
        "this split pattern is written for tiktoken, and tokenizers would read it otherwise; "
        "start from the model's tokenizer.json"
    )


def dump(spec: Spec, *, with_roles: bool = False) -> bytes:
    """`with_roles` is for a file that has no config beside it, whose roles would otherwise be guessed."""
    document = flat_export.pipeline(spec)
    if with_roles and spec.info.roles != roles.inferred(spec):
        # tokenizers refuses a key that it does not know at the top, but passes over one in the model.
        document["model"]["role_to_token"] = spec.info.roles
    merges = document["model"].pop("merges", None)
    document["model"] |= {"vocab": vocabulary.model_ids(spec)} | (
        {} if merges is None else {"merges": merges}
    )
    return orjson.dumps({"version": "", "truncation": None, "padding": None} | document) + b"\n"

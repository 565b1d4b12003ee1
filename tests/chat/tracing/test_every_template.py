"""Masks and message indices for the templates that TRL and llama.cpp collect."""

import functools
import re

import numpy as np
import pytest
import transformers

import support
import tokmap
from chat.tracing import labelled
from tokmap.chat.renderers.jinja.tracing import turns
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.loading import open_compiled
from tokmap.runtime.chats.setup import Setup

VARIABLES = {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>", "functions": "[]", "datetime": "today"}
SEEDS = range(12 if support.FULL else 6)
# These speak or transcribe one message, and take no conversation.
NOT_FOR_CHATS = re.compile("-tts|-ASR|translategemma")


def paths(pattern):
    return sorted(support.data_folder().glob(pattern))


def sampled(paths, every):
    """A template takes a tenth of a second to compile, so most are left to the full suite."""
    return [
        pytest.param(path, id=path.stem, marks=[pytest.mark.full] if at % every else [])
        for at, path in enumerate(paths)
    ]


def is_tagged(path):
    return "endgeneration" in path.read_text(encoding="utf-8")


@functools.cache
def qwen():
    return tokmap.Tokenizer.open(support.compiled("qwen"))


@functools.cache
def reference():
    return transformers.PreTrainedTokenizerFast(tokenizer_object=support.reference("qwen"))


def chats(path, **kinds):
    """Those of the seeded chats that the template takes."""
    for seed in SEEDS:
        messages, options, thinks = labelled.chat(f"{path.stem}{seed}", **{"is_tidy": seed % 2} | kinds)
        options["chat_template"] = path.read_text(encoding="utf-8")
        options["chat_template_kwargs"] = VARIABLES | {"enable_thinking": thinks}
        try:
            qwen().render_chat(messages, **options)
        except tokmap.InputError:
            continue
        yield messages, options


def from_transformers(messages, options):
    """The ids and the mask, for the messages and variables as the engine gives them to a template."""
    fields = dict(options)
    source = fields.pop("chat_template")
    engine = Setup(open_compiled(qwen().path), ChatOptions(chat_template=source, tokenizer_mode="hf")).engine
    conversation = engine.conversation("chat", Chat(messages=messages, **fields))
    result = reference().apply_chat_template(
        conversation.messages,
        chat_template=source,
        return_assistant_tokens_mask=True,
        **conversation.variables,
    )
    return result["input_ids"], result["assistant_masks"]


@pytest.mark.parametrize("path", sampled([*filter(is_tagged, paths("trl/*.jinja"))], 12))
def test_tags_decide_as_in_transformers(path):
    compared = 0
    for messages, options in chats(path):
        ids, _, mask = qwen().encode_chat_full(messages, **options)
        assert (ids.tolist(), mask.tolist()) == from_transformers(messages, options)
        compared += 1
    assert compared


def originals():
    pairs = ((path.with_stem(path.stem.removesuffix("_training"))) for path in paths("trl/*_training.jinja"))
    return [path for path in pairs if not is_tagged(path)]


@pytest.mark.parametrize("path", sampled(originals(), 10))
def test_a_template_without_tags_has_the_mask_of_its_training_variant(path):
    """TRL's tags also take in the blanks after the token that ends a turn, which the model never writes."""
    variant = path.with_stem(f"{path.stem}_training").read_text(encoding="utf-8")
    simplest = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    first = {"chat_template": path.read_text(encoding="utf-8"), "chat_template_kwargs": VARIABLES}
    for messages, options in [
        (simplest, first | {"add_generation_prompt": False}),
        *chats(path, is_tidy=True),
    ]:
        encoding = qwen().encode_chat_full(messages, **options)
        try:
            ids, mask = from_transformers(messages, options | {"chat_template": variant})
        except Exception:
            continue
        if ids != encoding.ids.tolist():
            continue
        for at in (encoding.assistant_mask != mask).nonzero()[0]:
            token = qwen().decode(ids[at : at + 1])
            assert mask[at]
            # Where other models' markers meet, Qwen has one token, which even an empty tag takes in.
            assert token == "><" or (token.isspace() and encoding.assistant_mask[at - 1])


def untagged():
    found = paths("trl/*.jinja") + paths("llama.cpp/templates/*.jinja")
    return [path for path in found if "_training" not in path.stem and not NOT_FOR_CHATS.search(path.stem)]


@pytest.mark.parametrize("path", sampled(untagged(), 8))
def test_the_mask_has_every_message_of_the_assistant_and_no_other(path, monkeypatch):
    cases = [*chats(path)]
    checked = [labelled.check(qwen(), messages, **options) for messages, options in cases]
    assert checked
    # The short way for usual turns changes nothing.
    monkeypatch.setattr(turns, "usual_answers", lambda *_: None)
    for (messages, options), expected in zip(cases, checked, strict=True):
        assert all(map(np.array_equal, qwen().encode_chat_full(messages, **options), expected))

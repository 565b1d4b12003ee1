"""Compiled templates against the Jinja environment that transformers makes."""

import random
import re

import pytest
from transformers.utils.chat_template_utils import _compile_jinja_template

from chat import generate
from chat.jinja import programs
from support import FULL
from tokmap.chat.renderer import Budget, OverBudget
from tokmap.chat.renderers.jinja.compiled.statements import compile_tree
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT
from tokmap.chat.renderers.jinja.template import Template
from tokmap.engines.vllm import messages, tools
from tokmap.engines.vllm.templates.content_format import wants_parts
from tokmap.errors import InputError

BUDGET = Budget(60, 1 << 20)
# It calls functions that transformers does not have.
NOT_COMPILED = {"n4ze3m-tiny-voca-tts"}
_INCIDENTAL = re.compile(r"^the chat template failed: |[\w.<>]*Namespace|(?<=recursion depth exceeded).*")


def outcome(render):
    try:
        return "".join(render()), None
    except Exception as error:
        return None, _INCIDENTAL.sub("", str(error))


def check(template, reference, conversation, variables):
    """Whether the chat renders, and whether it does under a budget. Any prompt is the reference's."""
    expected = outcome(lambda: reference.render(messages=conversation, **variables))
    assert outcome(lambda: template.render(conversation, variables)) == expected
    try:
        assert "".join(template.render(conversation, variables, BUDGET)) == expected[0]
    except OverBudget:
        return expected[1] is None, False
    except InputError as refusal:
        assert str(refusal) == f"the chat template failed: {expected[1]}"
        return False, False
    return True, True


def test_real_templates_render_under_a_budget():
    rendered = 0
    for index, path in enumerate(programs.real_templates()):
        source = path.read_text(encoding="utf-8")
        template = Template(source)
        is_compiled = compile_tree(ENVIRONMENT.parse(source)) is not None
        assert is_compiled or path.stem in NOT_COMPILED, path.name
        if not is_compiled or (index % 3 and not FULL):
            continue
        reference = _compile_jinja_template(source)
        for seed in range(200 if FULL else 8):
            chat = generate.chat(random.Random(f"{path.stem}{seed}"), ["<|im_end|>", "</think>"])
            conversation = messages.rewritten(
                chat["messages"],
                as_parts=wants_parts(template.tree),
                knows_developer="developer" in template.source,
            )
            variables = {
                "bos_token": "<s>",
                "eos_token": "</s>",
                "tools": tools.definitions(chat.get("tools", [])) or None,
                "add_generation_prompt": chat.get("add_generation_prompt", True),
                **chat.get("chat_template_kwargs", {}),
            }
            renders, metered = check(template, reference, conversation, variables)
            assert metered == renders, (path.name, seed)
            rendered += renders
    assert rendered > 120


def test_a_templates_own_refusal_needs_no_second_run():
    with pytest.raises(InputError, match="failed: No user"):
        Template("a{{ raise_exception('No ' + messages[1].role) }}").render(programs.MESSAGES, {}, BUDGET)


def test_random_templates():
    count = 8000 if FULL else 120
    rendered = metered = 0
    for seed in range(count):
        source = programs.random_template(seed)
        try:
            renders, in_budget = check(
                Template(source), _compile_jinja_template(source), programs.MESSAGES, {}
            )
        except AssertionError as error:
            error.add_note(source)
            raise
        rendered += renders
        metered += in_budget
    assert rendered > count / 3
    assert metered > rendered / 2


@pytest.mark.parametrize(
    "source",
    [
        "{% for i in [1, 2] %}{{ x }}{% set x = i %}{{ x }}{% endfor %}{{ x }}{% set x = 0 %}",
        "{% macro f() %}{{ x }}{% endmacro %}{{ f() }}{% set x = 1 %}{{ f() }}",
        "{% for i in [1] %}{% macro f() %}{{ i }}{{ loop.index }}{% endmacro %}{{ f() }}{% endfor %}",
        "{% set g = [1, 2, 3]|select %}{% for i in g %}{{ loop.last }}{% break %}{% endfor %}{{ g|list }}",
        "{% set ns = namespace(go=1) %}{% for i in [1, 2] if ns.go %}{{ i }}{% set ns.go = 0 %}{% endfor %}",
        "{% set ns = namespace() %}{% set ns.class = 1 %}{{ ns.class }}{{ ns['class'] }}",
        "{{ '<' + ('<'|safe) + '<' }}{{ '<' ~ ('<'|safe) }}",
        "{{ {'items': 1}['items'] }}{{ {}['items'] is defined }}{{ {}.keys().mapping is mapping }}",
        "{% if false %}{{ 1|no_such_filter }}{{ 1|wordwrap }}{% endif %}a",
    ],
)
def test_corners_that_are_compiled(source):
    assert check(Template(source), _compile_jinja_template(source), programs.MESSAGES, {"x": 5}) == (
        True,
        True,
    )


@pytest.mark.parametrize(
    "source",
    [
        "{% for i in [1] %}{% set a %}{{ 'a' + 1 }}{% break %}{% endset %}{% endfor %}",
        "{{ 'a' + none }}{{ raise_exception('later') }}",
        "{% macro f() %}{{ raise_exception('later') }}{% endmacro %}{{ 'a' + none }}{{ f() }}",
        "{{ 'a' * 5000 + [1] }}",
        "{% macro f(a=b, b=1) %}{{ a }}{% endmacro %}{{ f() }}",
        "{% macro f(a) %}{% endmacro %}{{ f(1, a=2) }}",
        "{% macro f() %}{% endmacro %}{{ f }}",
        "{{ (-2) ** messages|length }}{{ (-2) ** (messages|length - 1) }}",
        "{{ (5)[1:] }}",
        "{{ ['<']|map('safe')|first + '<' }}",
        "{% set range.a = 1 %}",
    ],
)
def test_corners_that_are_left_to_jinja(source):
    assert not check(Template(source), _compile_jinja_template(source), programs.MESSAGES, {})[1]


@pytest.mark.parametrize(
    "source",
    [
        "{{ 1|no_such_filter }}",
        "{% if false %}{% for i in [] %}{{ 1 is no_such_test }}{% endfor %}{% endif %}",
        "{% for loop in [] %}{% endfor %}",
        "{% for i in [] %}{% generation %}{% break %}{% endgeneration %}{% endfor %}",
        "{{ dict(a=1, a=2) if false }}{{ dict(a=1, a=2) }}",
    ],
)
def test_what_jinja_cannot_compile_is_not_valid(source):
    assert outcome(lambda: _compile_jinja_template(source).name or "")[1]
    with pytest.raises(InputError, match="not valid"):
        Template(source)

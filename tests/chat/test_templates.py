"""Rendering, against transformers' apply_chat_template."""

import pytest
import tokenizers
import transformers

from chat import samples
from chat.samples import HELLO, render, said, text
from tokmap.chat.renderers.jinja import limits, template
from tokmap.engines.vllm import messages, tools
from tokmap.engines.vllm.templates.content_format import wants_parts
from tokmap.errors import InputError

FAILS = object()


@pytest.fixture(scope="module")
def reference():
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer = transformers.TokenizersBackend(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")

    def apply(source, conversation, **options):
        try:
            return tokenizer.apply_chat_template(
                conversation, chat_template=source, tokenize=False, **options
            )
        except Exception:
            return FAILS

    return apply


def ours(source, request):
    try:
        return render(source, request)
    except InputError:
        return FAILS


@pytest.mark.parametrize("name", samples.TEMPLATES)
def test_real_templates(reference, name):
    source = samples.template(name)
    compiled = template.Template(source)
    requests = [*samples.REQUESTS.values(), *map(samples.random_request, range(40))]
    rendered = 0
    for request in requests:
        # transformers is given the messages after vLLM's rewriting, which has its own tests.
        conversation = messages.rewritten(
            request["messages"],
            as_parts=wants_parts(compiled.tree),
            knows_developer="developer" in compiled.source,
        )
        options = {"add_generation_prompt": True, **request.get("chat_template_kwargs", {})}
        options |= {
            key: request[key] for key in ("add_generation_prompt", "continue_final_message") if key in request
        }
        if "reasoning_effort" in request:
            options |= {"reasoning_effort": "none", "enable_thinking": False}
        expected = reference(
            source, conversation, tools=tools.definitions(request.get("tools") or []) or None, **options
        )
        assert ours(source, request) == expected, request
        rendered += expected is not FAILS
    assert rendered > len(requests) / 2


@pytest.mark.parametrize("name", samples.TEMPLATES)
def test_real_templates_on_a_chat_that_vllm_leaves_alone(reference, name):
    source = samples.template(name)
    chat = [said("system", "Be brief."), *HELLO, said("assistant", "Hi 👋"), said("user", "Who are you?")]
    if name == samples.GEMMA:
        chat = [said(message["role"], [text(message["content"])]) for message in chat]
    assert render(source, {"messages": chat}) == reference(source, chat, add_generation_prompt=True)


RENDERS = [
    "  {% if true %}\n  a\n  {% endif %}\nb\n\n",
    "{{ bos_token }}{{ eos_token }}{{ pad_token is defined }}{{ tools }}{{ documents }}{{ nothing }}",
    "{{ {'z': '<é>&', 'a': [1.0, none]} | tojson }}",
    "{{ {'z': 'é', 'a': [1]} | tojson(true, 2) }}",
    "{{ {'z': 1, 'a': 2} | tojson(separators=(',', ':'), sort_keys=true) }}",
    "{% for i in range(9) %}{% if i == 1 %}{% continue %}"
    "{% elif i == 3 %}{% break %}{% endif %}{{ i }}{% endfor %}",
    "{% set a = 1 %}{% generation %}{% set a = 2 %}{{ a }}{% endgeneration %}{{ a }}",
    "{{ strftime_now('%Y') }}",
    "{{ dict(a=1) }}{{ dict.fromkeys('ab', 0) }}",
    "{% set ns = namespace({'a': 1}, self=2) %}{% set ns.b = ns %}"
    "{{ ns.b.a }}{{ ns.self }}{{ ns.c is defined }}",
    "{% set ns = namespace(a=1) %}{{ ns }}{{ ns['a'] }}{{ ns.__class__ }}{{ ns._Namespace__attrs }}",
    "{% set d = {'items': 1, 'pop': 2, '_a': 3, 'b': none} %}"
    "{{ d.items() | list }}{{ d.pop }}{{ d._a }}{{ d.b }}",
    "{{ messages[0].missing }}{{ messages[0].get('missing', 1) }}{{ messages[0].missing is defined }}",
    "{% for c in 'abc' %}"
    "{{ [loop.index, loop.revindex0, loop.last, loop.previtem, c.split('b'), loop._after] }}{% endfor %}",
    "{% for a in [5, 6, 7] %}{{ [loop.first, loop.last, loop.index, loop.index0, loop.revindex] }}"
    "{% for b in [a, 6] if b == 6 %}{{ [loop.last, loop.revindex0, loop.length] }}{% endfor %}{% endfor %}",
    "{% for a in [5, 6, 7] %}{{ [loop.last, loop.previtem, loop.nextitem, loop] }}{% endfor %}",
    "{% for x in [1, 'a', none, nothing, messages[0].nothing] %}"
    "{{ [x is defined, x is undefined, x is string, x is not none, x and x.y is none] }}{% endfor %}",
    "{% macro f(a, b=2) %}{{ [a, b, varargs, kwargs] }}{% endmacro %}"
    "{% for i in [1] %}{{ f(i, c=3) }}{% endfor %}",
    "{% macro f() %}<{{ caller() }}>{% endmacro %}"
    "{% block b %}{% call f() %}{{ 'a'.upper() }}{% endcall %}{% endblock %}",
    "{% set loop = {'first': 1} %}{{ loop.first }}{{ loop['last'] }}"
    "{{ loop['keys']() | list }}{{ 'a'['upper']() }}",
    "{% macro f(a=messages[0].role) %}{{ a }}{% endmacro %}{{ f() }}{{ {'a': {'\\'\\n': 1}}.a['\\'\\n'] }}",
    "{% for m in messages if m.role == 'user' recursive %}"
    "{{ m.content }}{{ loop([]) }}{{ loop.first }}{% endfor %}",
    "{% set ns = namespace(a=1) %}"
    "{{ [ns is mapping, ns is iterable, ns is callable, ns.__dict__, ns.__init__] }}",
    "{% set ns = namespace(a=1) %}{% set ns.b = 2 %}{{ ns.__class__ }}{{ ns.__dict__ }}{{ ns.c }}"
    "{% set ns = {'a': 3, 'items': 4} %}{{ ns.a }}{{ ns.items() | list }}",
    "{% autoescape true %}{% macro f() %}<{{ '<' }}{% endmacro %}{{ f() }}{% endautoescape %}",
    "{{ '{0}{1.role}{1.__class__}'.format('a', messages[0]) }}{{ 'ab' * 2 }}{{ 2 * [0] }}{{ 1.5 * 2 }}",
]
REFUSED = [
    "{{ raise_exception('no') }}",
    "{{ messages[0].missing.deeper }}",
    "{{ messages[0].__class__.__name__ }}",
    "{{ ''.strip.__self__.upper() }}",
    "{{ messages.append(1) }}",
    "{{ messages[0].update(a=1) }}",
    "{{ messages[0].pop('role') }}",
    "{{ dict.clear(messages[0]) }}",
    "{{ '{0.__class__.__name__}'.format('') }}",
    "{% set ns = namespace(f='{0.__class__.__name__}'.format) %}{{ ns.f('') }}",
    "{{ namespace(_a=1) }}",
    "{% set ns = namespace() %}{% set ns.__html__ = 1 %}",
    "{% macro f() %}{% endmacro %}{{ f._func.__name__ }}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "{{ range(1000000) }}",
    "{% include 'other' %}",
    "{% filter list %}ab{% endfilter %}",
    "{% if %}",
]


@pytest.mark.parametrize("source", RENDERS + REFUSED)
def test_the_environment(reference, source):
    expected = reference(source, HELLO)
    assert (expected is FAILS) == (source in REFUSED)
    assert ours(source, {"messages": HELLO}) == expected


@pytest.mark.parametrize("final", ["Go on ", "Go on", "", [text("a"), text("b ")]])
@pytest.mark.parametrize("shown", ["{{ p.text }}", "{{ p.text | trim }}", "{{ p.text | lower }}"])
def test_continuing_the_final_message(reference, shown, final):
    source = "{% for m in messages %}[ {% for p in m.content %}" + shown + "|{% endfor %}]{% endfor %}"
    chat = [said("assistant", final if isinstance(final, list) else [text(final)])]
    request = {"messages": chat, "add_generation_prompt": False, "continue_final_message": True}
    assert ours(source, request) == reference(source, chat, continue_final_message=True)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("a\n{% endif %}", r"not valid \(line 2\)"),
        ("a" * (limits.MAX_TEMPLATE_CHARACTERS + 1), "template is longer"),
        ("{{ 'a' * 10**12 }}", "repetition is longer"),
        ("{% set s = 'a' * 10**6 %}{% for i in range(10**5) %}{{ s }}{% endfor %}", "prompt is longer"),
    ],
    ids=range(5),
)
def test_failures_give_their_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        render(source, {"messages": HELLO})

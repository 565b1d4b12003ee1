"""No template outlasts or outgrows its budget. Unchecked, most of these would take hours or gigabytes."""

import time
import tracemalloc
from types import SimpleNamespace

import pytest

from chat import samples
from chat.samples import prompt_of
from tokmap.chat.renderer import Budget, OverBudget
from tokmap.chat.renderers.jinja.template import Template
from tokmap.engines import choose
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.spec import ModelInfo

BYTES = 1 << 20


def repeated(start, step, times=99):
    loop = f"{{% for i in range({times}) %}}{{% set ns.v = {step} %}}{{% endfor %}}"
    return f"{{% set ns = namespace(v={start}) %}}{loop}"


# Each of `a` and `b` is a tuple of 2 ** 50 numbers, in a few kilobytes.
TREES = "".join(repeated("(1,)", "(ns.v, ns.v)", 50) + f"{{% set {name} = ns.v %}}" for name in "ab")
LONG = "{% set s = 'a' * 200000 %}"
FOREVER = "{% set r = range(99999) %}{% for i in r %}{% for j in r %}BODY{% endfor %}{% endfor %}"
ON_TREES = """a == b ; a < b ; 1 < 2 == a == b or a == b == a ; a in [b] ; a in {} ; {a: 1} ; {}[a] ;
    {}.get(a) ; a ; a ~ '' ; a|string ; a|trim ; a|tojson ; a|tojson(indent=1) ; a|join ; a|upper ;
    [a, b]|sort ; [a, b]|max ; [a]|unique|list ; [a]|select('eq', b)|list ; [1]|select(a)|list ;
    [1]|map(a)|list ; [1].index(a) ; [a].count(b) ; '%s' % (a,) ; '{}'.format(a) ; a is in([b]) ;
    namespace(a=a) ; raise_exception(a) ; dict([(a, 1)]) ; {}.keys() - [a] ;
    {1: a, 2: b}|dictsort(by='value') ; a|pprint ; ''|replace(a, a)"""
ON_LONG = """s * 99999 ; [s] * 99999999 ; s|replace('a', s) ; s.replace('', s) ; s|join(s) ; s.join(s) ;
    ([s] * 9999)|join ; ([s] * 9999)|tojson ; ([s] * 9999)|sort ; ([s] * 9999)|map('upper')|list ;
    s|center(10 ** 10) ; s.zfill(10 ** 10) ; range(9999)|map(attribute='x', default=s)|list|tojson ;
    ('\\n' * 9999)|indent(s, blank=true) ; s|indent(10 ** 10) ; [[[1]]]|tojson(indent=10 ** 10) ;
    range(9999)|list|tojson(separators=(s, s)) ; '%9999999999s' % 1 ; '%*s' % (10 ** 10, 1) ;
    ('%(s)s' * 999) % {'s': s} ; '{:9999999999}'.format(1) ; '{:{}}'.format(1, 10 ** 10) ;
    ('{0}' * 999).format(s) ; s.rfind(s[:50000] + 'b' + s[:50000]) ; s.strip('b' * 200000 + 'a') ; s|list ;
    s.split('a') ; ('9' * 4000)|int ; 9 ** (9 ** 9) ; strftime_now('%9999999Y') ; '\\t'.expandtabs(10 ** 9) ;
    lipsum(10 ** 9) ; [1]|batch(10 ** 9, 0)|list ; [1]|slice(10 ** 9)|list ; s.translate({97: s}) ;
    1|round(10 ** 9, 'ceil') ; (1).to_bytes(10 ** 10)"""
LARGE = [
    *(f"{TREES}{{{{ {each} }}}}" for each in ON_TREES.split(" ;")),
    *(f"{LONG}{{{{ {each} }}}}" for each in ON_LONG.split(" ;")),
    *(
        repeated("'ab'", step)
        for step in ["ns.v + ns.v", "ns.v ~ ns.v", "ns.v * 2", "ns.v|tojson", "[ns.v]|string"]
    ),
    repeated("[1]", "ns.v + ns.v"),
    repeated("3", "ns.v * ns.v"),
    repeated("1", "[ns.v]", 99999),
    repeated("1", "namespace(v=ns.v)", 99999),
    repeated("[1]", "ns.v|select", 99999),
    LONG + "{% for i in range(9999) %}{{ s }}{% endfor %}",
    LONG + "{% set t %}{% for i in range(9999) %}{{ s }}{% endfor %}{% endset %}",
    "{% macro f(s) %}{{ f(s ~ s) }}{% endmacro %}{{ f('a') }}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    FOREVER.replace("BODY", "{{ 'a' }}" * 50),
]
SLOW = [
    FOREVER.replace("BODY", ""),
    FOREVER.replace("BODY", "{% for k in r if false %}{% endfor %}"),
    "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(50) }}",
    "{% set r = range(99999) %}" + "{{ 'a' in r }}" * 1000,
    "{% set r = range(99999) %}{{ r|map('string')|select('in', r)|list }}",
    "{% for i in range(99999) recursive %}{{ loop(range(99999)) }}{% endfor %}",
]


@pytest.mark.parametrize("source", LARGE, ids=lambda source: source[-50:])
def test_bytes(source):
    template = Template(source)
    tracemalloc.start()
    try:
        with pytest.raises(OverBudget):
            template.render(
                samples.HELLO, {}, Budget(3600, BYTES if "ns.v, ns.v" not in source else BYTES // 16)
            )
        assert tracemalloc.get_traced_memory()[1] < 8 * BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("start", [TREES, LONG], ids=["trees", "long"])
def test_what_those_start_with_fits(start):
    assert Template(start + "a").render(
        samples.HELLO, {}, Budget(3600, BYTES if start is LONG else BYTES // 16)
    ) == ["a"]


def seconds_to_give_up(template, conversation):
    started = time.thread_time()
    with pytest.raises(OverBudget):
        template.render(conversation, {}, Budget(0.002, BYTES))
    return time.thread_time() - started


@pytest.mark.parametrize("source", SLOW, ids=range(len(SLOW)))
def test_seconds(source):
    assert seconds_to_give_up(Template(source), samples.HELLO) < 0.5


def test_a_real_template_that_is_quadratic():
    conversation = [samples.said(role, "a") for role in ["user", "assistant"] * 3800]
    assert seconds_to_give_up(Template(samples.template(samples.GEMMA)), conversation) < 0.5


def test_a_requests_own_template_is_not_compiled_under_a_budget():
    renderer = choose(SimpleNamespace(info=ModelInfo()), ChatOptions(trust_request_chat_template=True))
    with pytest.raises(OverBudget):
        prompt_of(renderer, Chat(messages=samples.HELLO, chat_template="{% if %}"), budget=Budget(1, BYTES))

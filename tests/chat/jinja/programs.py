"""Seeded random templates, mostly well typed, and the real ones."""

import random
import re

import support

# The chat's strings have the letters Q and Ж, and no template has. TOKEN is the templates' own.
TOKEN = "<|7|>"
MESSAGES = [
    {"role": "system", "content": " Q<|Q|>\nЖ q "},
    {"role": "user", "content": "Q, 'Ж',\"Q\" & ж"},
    {"role": "assistant", "content": "", "tool_calls": [{"QQ": {"Ж": [1, 2.5, None, "<|Q|>"]}}]},
]

# A capital letter after $ stands for a string, number, list, dictionary, condition, anything, or body.
_FORMS = {
    "S": f"""'a' ; ' b c ' ; '{TOKEN}' ; ',' ; '' ; '\\n' ; s ; s ; m.content ; m['role'] ; ns.s ;
        messages[1].content ;; $S + $S ; $S + $S + $S ; $A ~ $A ; $S * 2 ; $N * $S ; $S[$N:] ; $S[:$N] ;
        $S[::-1] ; $S[$N] ; $A|trim ; $S|trim($S) ; $A|string ; $A|upper ; $S|lower ; $S|title ;
        $S|capitalize ; $A|safe ; $A|e ; $A|tojson ; $A|tojson(indent=$N) ;
        $A|tojson(true, separators=(',', ':'), sort_keys=$B) ; $L|join ; $L|join($S) ;
        messages|join($S, attribute='content') ; $S|replace($S, $S) ; $S|replace($S, $A, $N) ; $S|indent ;
        $S|indent($N, true) ; $S|center(20) ; $S|string|reverse ; $S|first ; $S|last ; $A|default($S) ;
        $A|d($S, true) ; $S.strip() ; $S.lstrip($S) ; $S.rstrip($S) ; $S.upper() ; $S.replace($S, $S) ;
        $S.join($L) ; $S.ljust(9) ; $S.removeprefix($S) ; $S.removesuffix($S) ; $S.split($S)[-1] ;
        '%s.%r' % ($A, $A) ; '%5s'|format($A) ; '{TOKEN}{{}}{{k!r}}'.format($A, k=$A) ; $S if $B else $S ;
        $S if $B ; $S or $S ; f($A) ; f($A, b=$A) ; f() ; f(b=$S) ; f(1, 2, 3) ; $S|truncate(5, leeway=0) ;
        $S|striptags ; raise_exception($S) if $B else $S""",
    "N": """0 ; 1 ; 2 ; 3 ; n ; ns.n ;; -1 ; 1.5 ; $N + $N ; $N - $N ; $N * $N ; $N // $N ; $N / 2 ; $N % 2 ;
        $N % $N ; $N ** 2 ; -$N ; $L|length ; $S|count ; $A|int ; $A|float ; $N|abs ; $S.find($S) ;
        $S.count($S) ; [$N, $N]|max ; [$N, $N]|sum ; $L.index($A) ; loop.index ; loop.index0 ; loop.revindex ;
        loop.revindex0 ; loop.length ; loop.depth""",
    "L": """l ; messages ; [] ; ['a', 'B'] ; [3, 1] ;; [$A, $A] ; [$S, $S] ; ($S, $S) ; $L + $L ; $L * 2 ;
        $L[1:] ; $L[::-1] ; range($N) ; $S.split() ; $S.split($S) ; $S.rsplit($S, 1) ; $S.splitlines() ;
        $S.partition($S) ; $S|list ; $L|list ; $L|sort ; $L|sort(reverse=true, attribute='role') ;
        $L|unique|list ; $L|reverse|list ; $L|select|list ; $L|reject('string')|list ;
        $L|select('in', $L)|list ; $L|map('trim')|list ; $L|selectattr('role', 'equalto', 'user')|list ;
        $L|map(attribute='content', default=$A)|list ; [$L, $L]|sum(start=[]) ; $D|dictsort ; $D|items|list ;
        $D.items() ; $D.keys() ; $D.values() ; $L|batch(2)|list""",
    "D": "m ; messages[2] ; {} ;; {$S: $A} ; {'a': $A, 'items': $A} ; dict(a=$A) ; messages[2].tool_calls[0]",
    "B": """true ; false ; x ; none ;; $A ; not $A ; $B and $B ; $B or $B ; $A == $A ; $S != $S ; $N < $N ;
        $S <= $S ; $N < $N <= $N ; $S in $S ; $A in $L ; $A not in ['a', 1] ; $S not in $D ; $A is defined ;
        $A is undefined ; $A is string ; $A is mapping ; $A is none ; $A is iterable ; $A is sequence ;
        $A is number ; $A is true ; $A is boolean ; $N is odd ; $N is divisibleby(2) ; $A is sameas(false) ;
        $S is lower ; $A is eq($A) ; $S.startswith(' ') ; $S.endswith($S) ; $S.isalpha() ; loop.first ;
        loop.last""",
    "A": """$S ; $S ; $N ; $L ; $D ; $B ; x ; y ;; $S ; $L ; $L[$N] ; $D[$S] ; $D.a ; $D.get($S) ;
        $D.get('role', $A) ; $L|first ; $L|last ; $L|min ; ns ; ns.x ; ns['s'] ; loop.previtem ;
        loop.nextitem ; $A.role ; $A + $A""",
    "T": f"""{{{{ $S }}}} ; {{{{ $A }}}} ; {TOKEN} ; {{% set x = $A %}} ; {{% set s = $S %}} ;
        {{{{ x }}}}{{{{ y }}}} ;;
        {{% if $B and $B %}}{{{{ raise_exception($S) }}}}{{% endif %}} ; $T$T ; $T$T$T ;
        {{% set n = $N %}} ; {{% set l = $L %}} ;
        {{% set x, y = $A, $A %}} ; {{% set ns.s = $S %}} ; {{% set ns.n = ns.n + 1 %}}$T ;
        {{% set ns.x = $S %}} ; {{% set y %}}$T{{% endset %}}{{{{ y }}}} ;
        {{% set s | trim %}}$T{{% endset %}} ; {{% if $B %}}$T{{% endif %}} ;
        {{% with x = $A %}}$T{{% endwith %}} ; {{% if $B %}}$T{{% elif $B %}}$T{{% else %}}$T{{% endif %}} ;
        {{% filter upper %}}$T{{% endfilter %}} ; {{% for m in messages %}}$T$T{{% endfor %}} ;
        {{% for x in $L %}}$T{{% else %}}$T{{% endfor %}} ;
        {{% for x in $L if $B %}}$T{{{{ loop.last }}}}{{% endfor %}} ; {{% for s in $S %}}$T{{% endfor %}} ;
        {{% for x, y in $D|items %}}$T{{% endfor %}} ; {{% generation %}}$T{{% endgeneration %}} ;
        {{% for y in $L %}}$T{{% if $B %}}{{% break %}}{{% endif %}}$T{{% else %}}$T{{% endfor %}} ;
        {{% for y in $L|select %}}{{% if $B %}}{{% continue %}}{{% endif %}}$T{{% endfor %}}""",
}
# For each kind its leaves, and all of its forms.
_CHOICES = {
    kind: [
        [form.strip() for form in part.split(" ;")]
        for part in (forms.split(" ;;")[0], forms.replace(";;", ";"))
    ]
    for kind, forms in _FORMS.items()
}
_FRAME = (
    "{% set ns = namespace(s='ns', n=0) %}{% set m = messages[0] %}{% set s = m.content %}{% set n = 2 %}"
    "{% set l = [s, 'l'] %}{% macro f(a, b=s) %}{{ a }}$T{{ b }}{% endmacro %}$T"
    "{% for i in [0, 1] %}$T{% endfor %}{{ x }}{{ ns.s }}"
)


def random_template(seed):
    draw = random.Random(seed)

    def expand(form, depth):
        def fill(match):
            text = expand(draw.choice(_CHOICES[match[1]][draw.random() < 1 - depth / 5]), depth + 1)
            return text if match[1] == "T" else f"({text})"

        return re.sub(r"\$([A-Z])", fill, form)

    return expand(_FRAME, 0)


def real_templates():
    paths = sorted((support.data_folder() / "llama.cpp" / "templates").glob("*.jinja"))
    assert len(paths) > 60
    return paths

# Reading patterns and pre-tokenizers from a plan. Uses binding/loader.pxi and binding/plan.pxi.

from cpython.ref cimport PyObject

from core.types cimport u64
from split.matches cimport CHAR_RUN, LITERAL, REGEX, Pattern
from split.step cimport Split

cimport core.codes as codes
cimport split.codes as split_codes


cdef int read_pattern(Loader loader, dict plan, Pattern* pattern) except -1:
    if "literal" in plan:
        pattern.kind = LITERAL
        pattern.literal = loader.text(plan["literal"])
    elif "shortest_run" in plan:
        pattern.kind = CHAR_RUN
        pattern.shortest_run, pattern.starts_in_pairs = plan["shortest_run"], plan["starts_in_pairs"]
        loader.filter(plan, &pattern.filter)
    else:
        from tokmap import patterns
        regex = patterns.compile(plan["regex"], plan["dialect"])
        loader.kept.append(regex)
        loader.uses_regex = True
        pattern.kind = REGEX
        pattern.regex = <PyObject*>regex
    return 0


cdef int read_split(Loader loader, dict plan, Split* step) except -1:
    if not plan["kind"].startswith("split_"):
        step.kind = split_codes.REWRITE
        return read_step(loader, plan, &step.rewrite)
    step.kind = <split_codes.SplitKind>code_of("SplitKind", plan["kind"])
    if step.kind == split_codes.SPLIT_LENGTH:
        step.length = plan["left"]
    elif step.kind == split_codes.SPLIT_SCRIPTS:
        loader.chars(plan["classes"], 1, &step.scripts)
    elif step.kind == split_codes.SPLIT_PATTERN:
        read_pattern(loader, plan["pattern"], &step.pattern)
        step.behavior, step.invert = <split_codes.Behavior>code_of("Behavior", plan["behavior"]), plan["invert"]
    else:
        step.rules.grammar = <split_codes.Grammar>code_of("Grammar", plan["grammar"])
        step.rules.digit_group = plan.get("digit_group", 0)
        step.rules.whole_last_space = plan.get("whole_last_space", False)
        step.rules.drops = step.rules.grammar == split_codes.RUNS and plan["drops"]
        loader.chars(plan["classes"], 1, &step.rules.classes)
        if "cuts" in plan and not step.rules.drops:
            step.cuts = <const u64*>loader.array(plan["cuts"], 1, 256 * 256 // 8)
    return 0


cdef Split* read_splits(Loader loader, list plans) except NULL:
    if len(plans) > codes.MAX_STEPS:
        raise ValueError("too many steps")
    cdef Split* steps = <Split*>loader.zeroed(len(plans) * sizeof(Split))
    cdef size_t index
    for index in range(<size_t>len(plans)):
        read_split(loader, plans[index], steps + index)
    return steps

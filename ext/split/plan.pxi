# Reading patterns and pre-tokenizers from a plan. Uses binding/loader.pxi and binding/plan.pxi.

from cpython.ref cimport PyObject

from core.types cimport u8, u32, u64
from split.automaton cimport Automaton
from split.behaviors cimport mark_by_behavior
from split.chain cimport count_followers
from split.classes cimport Classes
from split.matches cimport AUTOMATON, CHAR_RUN, LITERAL, REGEX, Pattern
from split.step cimport Split
from split.transducer cimport Transducer

cimport core.codes as codes
cimport split.codes as split_codes


cdef int read_classes(Loader loader, dict plan, Classes* classes) except -1:
    classes.of_bytes = plan.get("of_bytes", False)
    return loader.chars(plan["classes"], 1, &classes.table)


cdef int read_transducer(Loader loader, str name, Transducer* machine) except -1:
    cdef size_t count
    machine.cells = <const u32*>loader.array(name, sizeof(u32), 1, &count)
    if count & count - 1 or count >> 24:
        raise ValueError(f"section {name} has a wrong size")
    machine.mask = count - 1
    return 0


cdef int read_automaton(Loader loader, dict plan, Automaton* automaton) except -1:
    read_classes(loader, plan, &automaton.classes)
    if plan["needed"] is not None:
        automaton.needed = <const u8*>loader.array(plan["needed"], 1, 32)
    read_transducer(loader, plan["backward"], &automaton.backward)
    read_transducer(loader, plan["forward"], &automaton.forward)
    automaton.class_count, automaton.backward_states = plan["class_count"], plan["backward_states"]
    cdef u64 cells = 2ULL * automaton.class_count * automaton.backward_states
    if automaton.class_count > 128 or not 0 < cells <= automaton.backward.mask + 1:
        raise ValueError(f"section {plan['backward']} does not hold its automaton's states")
    mark_by_behavior(automaton, split_codes.ISOLATED, False)
    return 0


cdef int read_pattern(Loader loader, dict plan, Pattern* pattern) except -1:
    if "literal" in plan:
        pattern.kind = LITERAL
        pattern.literal = loader.text(plan["literal"])
    elif "shortest_run" in plan:
        pattern.kind = CHAR_RUN
        pattern.shortest_run, pattern.starts_in_pairs = plan["shortest_run"], plan["starts_in_pairs"]
        loader.filter(plan, &pattern.filter)
    elif "forward" in plan:
        pattern.kind = AUTOMATON
        read_automaton(loader, plan, &pattern.automaton)
    else:
        from tokmap.patterns import backtracking
        regex = backtracking.compile(plan["regex"], plan["dialect"])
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
        step.length = plan["length"]
    elif step.kind == split_codes.SPLIT_SCRIPTS:
        loader.chars(plan["classes"], 1, &step.classes)
    elif step.kind == split_codes.SPLIT_SLICES:
        step.length, step.longest_run = plan["length"], plan["run"]
        loader.chars(plan["classes"], 1, &step.classes)
        if not (step.length and step.longest_run):
            raise ValueError("a slice must hold a character")
    elif step.kind != split_codes.SPLIT_GRAMMAR:
        read_pattern(loader, plan["pattern"], &step.pattern)
        step.behavior, step.invert = <split_codes.Behavior>code_of("Behavior", plan["behavior"]), plan["invert"]
        step.kind = split_codes.SPLIT_AUTOMATON if step.pattern.kind == AUTOMATON else split_codes.SPLIT_PATTERN
        if step.kind == split_codes.SPLIT_AUTOMATON:
            mark_by_behavior(&step.pattern.automaton, step.behavior, step.invert)
    else:
        step.rules.grammar = <split_codes.Grammar>code_of("Grammar", plan["grammar"])
        step.rules.digit_group = plan.get("digit_group", 0)
        step.rules.whole_last_space = plan.get("whole_last_space", False)
        step.rules.ascii_contractions = plan.get("ascii_contractions", False)
        step.rules.taken_newlines = 0 if plan.get("leaves_newlines") else ~0ULL
        step.rules.han_apart = plan.get("han_apart", False)
        step.rules.drops = step.rules.grammar == split_codes.RUNS and plan["drops"]
        read_classes(loader, plan, &step.rules.classes)
        if "cuts" in plan:
            step.cuts = <const u64*>loader.array(plan["cuts"], 1, 256 * 256 // 8)
        if "part_cuts" in plan:
            step.part_cuts = <const u64*>loader.array(plan["part_cuts"], 1, 256 * 256 // 8)
    return 0


cdef Split* read_splits(Loader loader, list plans) except NULL:
    if len(plans) > codes.MAX_STEPS:
        raise ValueError("too many steps")
    cdef Split* steps = <Split*>loader.zeroed(len(plans) * sizeof(Split))
    cdef size_t index
    for index in range(<size_t>len(plans)):
        read_split(loader, plans[index], steps + index)
    count_followers(steps, len(plans))
    return steps

# Reading the compiler's plan: a small JSON document whose tables are named sections of the mapped file.

STEP_KINDS = {
    "map_chars": MAP_CHARS, "map_clusters": MAP_CLUSTERS, "normal_form": NORMAL_FORM, "replace": REPLACE,
    "strip": STRIP, "prepend": PREPEND, "spell_bytes": SPELL_BYTES,
    "split_grammar": SPLIT_GRAMMAR, "split_pattern": SPLIT_PATTERN, "split_length": SPLIT_LENGTH,
    "split_scripts": SPLIT_SCRIPTS,
    "trim": TRIM, "space_out": SPACE_OUT, "unspell_bytes": UNSPELL_BYTES, "repair": REPAIR,
    "drop_repeats": DROP_REPEATS, "drop_empty": DROP_EMPTY, "join_bytes": JOIN_BYTES, "join": JOIN,
}
BEHAVIORS = {
    "Removed": REMOVED, "Isolated": ISOLATED, "MergedWithPrevious": MERGED_WITH_PREVIOUS,
    "MergedWithNext": MERGED_WITH_NEXT, "Contiguous": CONTIGUOUS,
}
PLACES = {"everywhere": EVERYWHERE, "first": FIRST, "not_first": NOT_FIRST, "last": LAST, "not_last": NOT_LAST}
GRAMMARS = {"gpt2": GPT2, "cl100k": CL100K, "o200k": O200K, "deepseek": DEEPSEEK, "runs": RUNS}
MODEL_KINDS = {"BPE": BPE, "Unigram": UNIGRAM, "WordPiece": WORDPIECE, "WordLevel": WORDLEVEL}
# Pre-tokenizers call one another, so their number bounds the depth of the stack.
MAX_STEPS = 256


@cython.final
@cython.boundscheck(True)
cdef class Loader:
    """Turns a plan into structs, and keeps alive whatever they point to."""

    cdef Py_buffer file
    cdef dict sections
    cdef list kept
    cdef bint uses_regex

    def __cinit__(self, file, dict sections):
        PyObject_GetBuffer(file, &self.file, PyBUF_SIMPLE)
        self.sections = sections
        self.kept = []

    def __dealloc__(self):
        PyBuffer_Release(&self.file)

    cdef const void* array(self, name, size_t item_size, size_t least, size_t* count=NULL) except NULL:
        cdef size_t start, size, limit = self.file.len
        start, size = self.sections[name]
        if start % 8 or start > limit or size > limit or start + size + 64 > limit or size // item_size < least:
            raise ValueError(f"section {name} has a wrong size or place")
        if count != NULL:
            count[0] = size // item_size
        return <const u8*>self.file.buf + start

    cdef void* zeroed(self, size_t size) except NULL:
        memory = bytearray(size + SLACK)
        self.kept.append(memory)
        return <char*>memory

    cdef Text text(self, str value) except *:
        cdef bytes encoded = (value or "").encode()
        return Text(<u8*>memcpy(self.zeroed(len(encoded)), <char*>encoded, len(encoded)), len(encoded), NULL)

    cdef int chars(self, names, size_t value_size, CharTable* table) except -1:
        table.blocks = <const u16*>self.array(names[0], sizeof(u16), CHAR_BLOCKS)
        table.values = self.array(names[1], 64 * value_size, 4, &table.last_block)
        table.last_block -= 1
        return 0

    cdef int strings(self, names, Strings* strings) except -1:
        if names is not None:
            strings.offsets = <const u32*>self.array(names[0], sizeof(u32), 1, &strings.count)
            strings.data = <const u8*>self.array(names[1], 1, 0, &strings.size)
            strings.count -= 1
        else:
            strings.data = <u8*>self.zeroed(0)
        return 0

    cdef int trie(self, name, Trie* trie) except -1:
        trie.nodes = <const Node*>self.array(name, sizeof(Node), 1, &trie.count)
        return 0

    cdef int words(self, dict plan, WordTable* table) except -1:
        table.slots = <const u32*>self.array(plan["slots"], sizeof(u32), 1, &table.count)
        return self.strings(plan["words"], &table.words)

    cdef int filter(self, dict plan, Filter* filter) except -1:
        filter.ascii = <const u8*>self.array(plan["ascii"], 1, 128)
        return self.chars(plan["classes"], 1, &filter.classes)

    cdef int pattern(self, dict plan, Pattern* pattern) except -1:
        if "literal" in plan:
            pattern.kind = LITERAL
            pattern.literal = self.text(plan["literal"])
        elif "shortest_run" in plan:
            pattern.kind = CHAR_RUN
            pattern.shortest_run, pattern.starts_in_pairs = plan["shortest_run"], plan["starts_in_pairs"]
            self.filter(plan, &pattern.filter)
        else:
            from tokmap import patterns
            regex = patterns.compile(plan["regex"], plan["dialect"])
            self.kept.append(regex)
            self.uses_regex = True
            pattern.kind = REGEX
            pattern.regex = <PyObject*>regex
        return 0

    cdef int step(self, dict plan, Step* step) except -1:
        step.kind = STEP_KINDS[plan["kind"]]
        step.place = PLACES[plan.get("place", "everywhere")]
        step.content = self.text(plan.get("content"))
        step.left, step.right = plan.get("left", 0), plan.get("right", 0)
        self.strings(plan.get("unless"), &step.unless)
        if step.kind in (MAP_CHARS, MAP_CLUSTERS, NORMAL_FORM):
            self.filter(plan, &step.filter)
            self.trie(plan["replaced"], &step.replaced)
            self.strings(plan["replacements"], &step.replacements)
            if step.kind == MAP_CLUSTERS:
                self.chars(plan["breaks"], 1, &step.rules.classes)
            if "composites" in plan:
                self.trie(plan["composites"], &step.composites)
        elif step.kind in (STRIP, SPLIT_SCRIPTS):
            self.chars(plan["classes"], 1, &step.filter.classes)
        elif step.kind in (REPLACE, SPLIT_PATTERN):
            self.pattern(plan["pattern"], &step.pattern)
            step.behavior = BEHAVIORS[plan.get("behavior", "Isolated")]
            step.invert = plan.get("invert", False)
        elif step.kind == SPLIT_GRAMMAR:
            step.rules.grammar = GRAMMARS[plan["grammar"]]
            step.rules.digit_group = plan.get("digit_group", 0)
            step.rules.whole_last_space = plan.get("whole_last_space", False)
            step.rules.drops = step.rules.grammar == RUNS and plan["drops"]
            self.chars(plan["classes"], 1, &step.rules.classes)
            if "cuts" in plan and not step.rules.drops:
                step.cuts = <const u64*>self.array(plan["cuts"], 1, 256 * 256 // 8)
        return 0

    cdef Step* steps(self, list plans) except NULL:
        if len(plans) > MAX_STEPS:
            raise ValueError("too many steps")
        cdef Step* steps = <Step*>self.zeroed(len(plans) * sizeof(Step))
        cdef size_t index
        for index in range(<size_t>len(plans)):
            self.step(plans[index], steps + index)
        return steps

    cdef int added(self, dict plan, AddedTokens* added) except -1:
        if plan is not None:
            self.trie(plan["trie"], &added.trie)
            added.first_bytes = <const u8*>self.array(plan["first_bytes"], 1, 32)
            self.chars(plan["classes"], 1, &added.classes)
        return 0

    cdef int model(self, dict plan, Model* model) except -1:
        cdef size_t form
        model.kind = MODEL_KINDS[plan["kind"]]
        model.unknown = NO_ID if plan["unknown"] is None else plan["unknown"]
        model.prefix, model.suffix = self.text(plan.get("prefix")), self.text(plan.get("suffix"))
        model.marker, model.marks_every_word = self.text(plan.get("marker")), plan.get("marks_every_word", False)
        self.words(plan["words"], &model.words)
        if "byte_tokens" in plan:
            model.byte_tokens = <const u32*>self.array(plan["byte_tokens"], sizeof(u32), 256)
        if model.kind == BPE:
            for form in range(4):
                self.chars(plan["symbols"][form], sizeof(u32), model.symbols + form)
            model.symbols_are_bytes = plan["symbols_are_bytes"]
            model.fuses_unknowns, model.drops_unknowns = plan["fuses_unknowns"], plan["drops_unknowns"]
            model.pairs.buckets = <const u32*>self.array(plan["buckets"], sizeof(u32), 1, &model.pairs.bucket_count)
            model.pairs.slots = <const u64*>self.array(plan["pairs"], sizeof(u64), 1, &model.pairs.count)
            model.merged = <const u32*>self.array(plan["merged"], sizeof(u32), 0, &model.merge_count)
            if model.symbols_are_bytes:
                self.chars(plan["whole_chars"], sizeof(u32), &model.whole_chars)
                model.rivals = <const u64*>self.array(plan["rivals"], 64, 1, &model.rival_count)
                for form in range(256):
                    model.lacks_bytes |= (<const u32*>model.symbols[0].values)[form] >= NO_ID
                if "byte_pairs" in plan:
                    model.byte_pairs = <const u32*>self.array(plan["byte_pairs"], sizeof(u32), 1 << 16)
        elif model.kind == UNIGRAM:
            self.trie(plan["pieces"], &model.pieces)
            model.scores = <const double*>self.array(plan["scores"], sizeof(double), 0, &model.score_count)
            model.unknown_score = float.fromhex(plan["unknown_score"])
        elif model.kind == WORDPIECE:
            self.trie(plan["pieces"], &model.pieces)
            model.longest_word = plan["longest_word"]
        return 0

    cdef int pipeline(self, dict plan, Pipeline* pipeline) except -1:
        cdef list normalizers = plan["normalizers"], steps = normalizers + plan["pre_tokenizers"]
        pipeline.steps = self.steps(steps)
        pipeline.normalizer_count, pipeline.step_count = len(normalizers), len(steps)
        pipeline.needs_sources = plan["needs_sources"]
        self.added(plan["raw_tokens"], &pipeline.raw_tokens)
        self.added(plan["normalized_tokens"], &pipeline.normalized_tokens)
        return self.model(plan["model"], &pipeline.model)

    cdef int decoder(self, dict plan, Decoder* decoder) except -1:
        decoder.steps = self.steps(plan["steps"])
        decoder.step_count = len(plan["steps"])
        self.strings(plan["tokens"], &decoder.tokens)
        decoder.flags = <const u8*>self.array(plan["flags"], 1, decoder.tokens.count)
        self.strings(plan["pieces"], &decoder.pieces)
        decoder.joined_from = plan["joined_from"]
        decoder.first_steps = min(<size_t>plan["first_steps"], decoder.step_count)
        return 0

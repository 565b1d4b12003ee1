# Reading the compiler's plan into structs, with the Loader of loader.pxi. split/plan.pxi reads what splits.

from core.types cimport u8, u32, u64
from decode.steps cimport Decoder
from encode.pipeline cimport Pipeline
from models.model cimport FirstStep, Model
from normalize.added cimport AddedTokens
from normalize.step cimport Step

cimport core.codes as codes
cimport cython


cdef int read_step(Loader loader, dict plan, Step* step) except -1:
    step.kind = <codes.StepKind>code_of("StepKind", plan["kind"])
    step.place = <codes.Place>code_of("Place", plan.get("place", "everywhere"))
    step.content = loader.text(plan.get("content"))
    step.left, step.right = plan.get("left", 0), plan.get("right", 0)
    step.covers = min(<size_t>plan.get("covers", 0), <size_t>codes.MAX_STEPS)
    loader.strings(plan.get("unless"), &step.unless)
    if step.kind in (codes.MAP_CHARS, codes.MAP_CLUSTERS, codes.MAP_PREFIXES, codes.NORMAL_FORM):
        loader.filter(plan, &step.filter)
        loader.trie(plan["replaced"], &step.replaced)
        loader.strings(plan["replacements"], &step.replacements)
        if step.kind == codes.MAP_CLUSTERS:
            loader.chars(plan["breaks"], 1, &step.breaks)
        if "composites" in plan:
            loader.trie(plan["composites"], &step.composites)
    elif step.kind == codes.STRIP:
        loader.chars(plan["classes"], 1, &step.filter.classes)
    elif step.kind == codes.REPLACE:
        read_pattern(loader, plan["pattern"], &step.pattern)
    return 0


cdef Step* read_steps(Loader loader, list plans) except NULL:
    if len(plans) > codes.MAX_STEPS:
        raise ValueError("too many steps")
    cdef Step* steps = <Step*>loader.zeroed(len(plans) * sizeof(Step))
    cdef size_t index
    for index in range(<size_t>len(plans)):
        read_step(loader, plans[index], steps + index)
    return steps


cdef int read_added(Loader loader, dict plan, AddedTokens* added) except -1:
    if plan is not None:
        loader.trie(plan["trie"], &added.trie)
        added.first_bytes = <const u8*>loader.array(plan["first_bytes"], 1, 32)
        loader.chars(plan["classes"], 1, &added.classes)
        added.longest_first = plan.get("longest_first", False)
    return 0


@cython.boundscheck(True)
cdef int read_model(Loader loader, dict plan, Model* model) except -1:
    cdef size_t form
    model.kind = <codes.ModelKind>code_of("ModelKind", plan["kind"])
    model.unknown = codes.NO_ID if plan["unknown"] is None else plan["unknown"]
    model.prefix, model.suffix = loader.text(plan.get("prefix")), loader.text(plan.get("suffix"))
    model.marker, model.marks_every_word = loader.text(plan.get("marker")), plan.get("marks_every_word", False)
    loader.words(plan["words"], &model.words)
    if "byte_tokens" in plan:
        model.byte_tokens = <const u32*>loader.array(plan["byte_tokens"], sizeof(u32), 256)
    if model.kind == codes.BPE:
        for form in range(4):
            loader.chars(plan["symbols"][form], sizeof(u32), model.symbols + form)
        model.symbols_are_bytes = plan["symbols_are_bytes"]
        model.fuses_unknowns, model.drops_unknowns = plan["fuses_unknowns"], plan["drops_unknowns"]
        model.pairs.buckets = <const u32*>loader.array(plan["pilots"], sizeof(u32), 1, &model.pairs.bucket_count)
        model.pairs.slots = <const u64*>loader.array(plan["pairs"], sizeof(u64), 1, &model.pairs.count)
        model.pairs.merged = <const u32*>loader.array(plan["merged"], sizeof(u32), 0, &model.pairs.merge_count)
        if "ties" in plan:
            model.ties = <const u32*>loader.array(plan["ties"], sizeof(u32), 1, &model.tie_count)
        if model.symbols_are_bytes:
            loader.chars(plan["whole_chars"], sizeof(u32), &model.whole_chars.tokens)
            model.whole_chars.rivals = <const u64*>loader.array(plan["rivals"], 64, 1, &model.whole_chars.rival_count)
            for form in range(256):
                model.lacks_bytes |= (<const u32*>model.symbols[0].values)[form] >= codes.NO_ID
    elif model.kind == codes.UNIGRAM:
        loader.trie(plan["pieces"], &model.pieces)
        model.scores = <const double*>loader.array(plan["scores"], sizeof(double), 0, &model.score_count)
        model.unknown_score = float.fromhex(plan["unknown_score"])
        model.sums_floats = plan.get("sums_floats", False)
        loader.chars(plan["step_of_char"], sizeof(u32), &model.step_of_char)
        model.first_steps = <FirstStep*>loader.array(plan["first_steps"], sizeof(FirstStep), 1, &model.first_step_count)
        model.takes_parts = "tie_margin" in plan and model.marker.size > 0
        model.tie_margin = float.fromhex(plan["tie_margin"]) if model.takes_parts else -1
    elif model.kind == codes.WORDPIECE:
        loader.trie(plan["pieces"], &model.pieces)
        model.longest_word = plan["longest_word"]
    return 0


cdef int read_pipeline(Loader loader, dict plan, Pipeline* pipeline) except -1:
    pipeline.normalizers, pipeline.normalizer_count = read_steps(loader, plan["normalizers"]), len(plan["normalizers"])
    pipeline.splits, pipeline.split_count = read_splits(loader, plan["pre_tokenizers"]), len(plan["pre_tokenizers"])
    pipeline.needs_sources = plan["needs_sources"]
    read_added(loader, plan["raw_tokens"], &pipeline.raw_tokens)
    read_added(loader, plan["normalized_tokens"], &pipeline.normalized_tokens)
    return read_model(loader, plan["model"], &pipeline.model)


cdef int read_decoder(Loader loader, dict plan, Decoder* decoder) except -1:
    decoder.steps = read_steps(loader, plan["steps"])
    decoder.step_count = len(plan["steps"])
    loader.strings(plan["tokens"], &decoder.tokens)
    decoder.flags = <const u8*>loader.array(plan["flags"], 1, decoder.tokens.count)
    loader.strings(plan["pieces"], &decoder.pieces)
    decoder.joined_from = plan["joined_from"]
    decoder.first_steps = min(<size_t>plan["first_steps"], decoder.step_count)
    return 0

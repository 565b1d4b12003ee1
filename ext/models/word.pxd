# One word through any model.

from core.codes cimport BPE, UNIGRAM, WORDPIECE
from core.text cimport Text
from models.bpe cimport merge_word
from models.bpe_symbols cimport first_symbols
from models.model cimport Model, ModelBuffers, Tokens, add_unknown, wordpiece
from models.unigram cimport unigram
from models.unigram_floats cimport unigram_in_floats


cdef inline int encode_word(const Model* model, Text word, ModelBuffers* buffers, Tokens* tokens) except -1 nogil:
    """Any model, for a word that is not a proven token. The caller makes room for most_tokens()."""
    cdef size_t first = tokens.count
    if model.kind == BPE:
        first_symbols(model, word, tokens)
        merge_word(model, tokens, first, buffers)
    elif model.kind == UNIGRAM and model.sums_floats:
        unigram_in_floats(model, word, &buffers.work, tokens)
    elif model.kind == UNIGRAM:
        unigram(model, word, &buffers.work, tokens)
    elif model.kind == WORDPIECE:
        wordpiece(model, word, tokens)
    else:
        add_unknown(model, tokens, 0, word.size)
    return 0

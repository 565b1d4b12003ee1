# The words of a corpus, counted, and then spelled in symbols. Uses documents.pxi and binding/.

from core.buffers cimport Buffer, release
from core.ids cimport Ids, more_ids
from core.tables cimport MIX_A, find_word
from core.text cimport Text, char_at, char_end
from core.types cimport u32, u64
from core.words cimport Words
from core.writer cimport TextBuffer, Writer
from encode.pipeline cimport Job, encode_input
from models.bpe cimport ModelBuffers
from models.model cimport Model, Tokens, add_token, most_tokens, proven_token, write_marked
from models.word cimport encode_word
from train.tally cimport Tallied, Tally, clear_tally, move_tally, tallied_word, tally_words

cimport core.codes as codes
cimport cython

from numpy import empty, zeros

cdef u64 tallies_made = 0


cdef struct CountingJob:
    # First, since the chain gives its taker the job.
    Job job
    Tally* tally


cdef struct SpellingBuffers:
    Buffer symbols
    TextBuffer marked
    ModelBuffers model


cdef int count_taken(void* taker, Text text, Words words) except -1 nogil:
    return tally_words((<CountingJob*>taker).tally, text.data, words, NULL)


@cython.final
cdef class WordCounts:
    """The words that a pipeline's model would get. For one thread at a time.

    A character is a byte where the model takes bytes. Its form is 1 if it continues a word, plus 2 if it ends one.
    """

    cdef Kernels kernels
    cdef Tally tally
    cdef SpellingBuffers buffers
    cdef bint takes_bytes

    def __cinit__(self, Kernels kernels not None, bint takes_bytes):
        global tallies_made
        tallies_made += 1
        self.kernels, self.takes_bytes, self.tally.seed = kernels, takes_bytes, tallies_made * MIX_A

    def __dealloc__(self):
        clear_tally(&self.tally)
        release(&self.buffers, sizeof(SpellingBuffers), 0)

    def __len__(self):
        return self.tally.used

    def add(self, Documents documents not None):
        cdef CountingJob counting
        cdef Scratch scratch = start_job(self.kernels, &counting.job, True)
        cdef size_t index
        counting.job.chain.take, counting.tally = count_taken, &self.tally
        try:
            with nogil:
                for index in range(documents.lines.documents):
                    encode_input(&counting.job, documents.at(index), 0, 0)
                    counting.job.output.ids.count = 0
        finally:
            idle_scratches.append(scratch)

    def absorb(self, WordCounts other not None):
        """Leaves the other empty."""
        cdef Tally own = self.tally
        if other.tally.used > own.used:
            self.tally = other.tally
            other.tally = own
        with nogil:
            move_tally(&self.tally, &other.tally, &self.buffers.symbols)

    cdef int spell_word(self, const Tallied* slot, Text* word) except -1 nogil:
        """Puts in the marker that counting left as a space."""
        cdef Writer writer = Writer(&self.buffers.marked, 0, False)
        word[0] = tallied_word(&self.tally, slot)
        if self.kernels.pipeline.model.marker.size:
            write_marked(&self.kernels.pipeline.model, word[0], &writer)
            word[0] = Text(self.buffers.marked.data.data, writer.size, NULL)
        return 0

    cdef inline size_t next_char(self, Text word, size_t* at) noexcept nogil:
        """Four times the character, plus its form."""
        cdef size_t start = at[0]
        at[0] = start + 1 if self.takes_bytes else char_end(word, start)
        cdef size_t code = word.data[start] if self.takes_bytes else char_at(word.data + start)
        return 4 * code + (start > 0) + 2 * (at[0] == word.size)

    def characters(self):
        """How often each character occurs in each form."""
        result = zeros((256 if self.takes_bytes else 0x110000, 4), "uint64")
        cdef u64[::1] counts = result.reshape(-1)
        cdef const Tallied* slots = <Tallied*>self.tally.slots.data
        cdef size_t index, at
        cdef Text word
        for index in range(self.tally.slot_count):
            if slots[index].count:
                self.spell_word(slots + index, &word)
                at = 0
                while at < word.size:
                    counts[self.next_char(word, &at)] += slots[index].count
        return result

    def spell(self, const u32[:, ::1] ids):
        """All words' symbols, each word's number of them, and its count; then forgets the words.

        `ids` is by character and form. A character whose id is NO_ID is left out.
        """
        if ids.shape[0] != (256 if self.takes_bytes else 0x110000) or ids.shape[1] != 4:
            raise ValueError("there must be an id for each character in each form")
        return self.take_symbols(&ids[0, 0], NULL)

    def segment(self, Kernels kernels not None):
        """Like `spell`, with the tokens of a model that takes the same words."""
        return self.take_symbols(NULL, &kernels.pipeline.model)

    cdef tuple take_symbols(self, const u32* ids, const Model* model):
        sizes, counts = empty(self.tally.used, "uint32"), empty(self.tally.used, "uint64")
        cdef u32[::1] size_of = sizes
        cdef u64[::1] count_of = counts
        cdef const Tallied* slots = <Tallied*>self.tally.slots.data
        cdef Ids symbols = Ids(&self.buffers.symbols, 0)
        cdef size_t index, at, done = 0
        cdef Tokens tokens
        cdef Text word
        cdef u32 id
        for index in range(self.tally.slot_count):
            if slots[index].count == 0:
                continue
            self.spell_word(slots + index, &word)
            if model == NULL:
                tokens, at = Tokens(more_ids(&symbols, word.size), NULL, 0), 0
                while at < word.size:
                    id = tokens.ids[tokens.count] = ids[self.next_char(word, &at)]
                    tokens.count += id != codes.NO_ID
            else:
                tokens = Tokens(more_ids(&symbols, most_tokens(model, word.size) + 8), NULL, 0)
                id = proven_token(find_word(&model.words, word))
                if id == codes.NO_ID:
                    encode_word(model, word, &self.buffers.model, &tokens)
                else:
                    add_token(&tokens, id, 0, 0)
            size_of[done], count_of[done] = tokens.count, slots[index].count
            symbols.count += tokens.count
            done += 1
        clear_tally(&self.tally)
        return array_from(&self.buffers.symbols, symbols.count), sizes, counts

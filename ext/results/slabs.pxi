# Memory for the arrays of a caller who keeps them.
#
# Such a caller's heap grows with every call, and faulting in its small pages takes up to a sixth of the time. So while
# results pile up they are cut from slabs, one huge page each. A slab gives its pages back as their arrays die.

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.ref cimport PyObject

from core.buffers cimport HUGE_PAGE, MADV_HUGEPAGE, MADV_NOHUGEPAGE
from core.types cimport u8

cimport cython
cimport posix.mman as mman

from mmap import PAGESIZE

cdef extern from "Python.h":
    Py_ssize_t references_to "Py_REFCNT"(PyObject* object)

cdef enum:
    PAGE = 4096
    # One that is smaller would hold on to too much more than its size.
    SMALLEST_IN_SLAB = 512
    LARGEST_IN_SLAB = 1 << 18
    # Results are piling up if an array is still in use after this many bytes of later ones.
    PILE_BYTES = 1 << 19

cdef bint has_small_pages = PAGESIZE == PAGE


@cython.final
cdef class Slab:
    # NULL if there was no memory for it.
    cdef u8* data
    cdef size_t used
    # The bytes of the arrays that are alive: now, and when pages were last given back.
    cdef size_t live
    cdef size_t held
    cdef u8 arrays_on_page[HUGE_PAGE >> 12]

    def __cinit__(self):
        cdef u8* mapping = <u8*>mman.mmap(
            NULL, 2 * HUGE_PAGE, mman.PROT_READ | mman.PROT_WRITE, mman.MAP_PRIVATE | mman.MAP_ANON, -1, 0
        )
        if <void*>mapping == mman.MAP_FAILED:
            return
        cdef size_t before = -<size_t>mapping & (HUGE_PAGE - 1)
        self.data, self.held = mapping + before, HUGE_PAGE
        # The rest was only for alignment, and would count against a limit on the process's memory.
        if before:
            mman.munmap(mapping, before)
        mman.munmap(self.data + HUGE_PAGE, HUGE_PAGE - before)
        mman.madvise(self.data, HUGE_PAGE, MADV_HUGEPAGE)

    def __dealloc__(self):
        close_slab(self)
        if self.data != NULL:
            mman.munmap(self.data, HUGE_PAGE)

    cdef void count(self, size_t start, size_t size, int change) noexcept:
        cdef size_t page
        for page in range(start // PAGE, (start + size - 1) // PAGE + 1):
            self.arrays_on_page[page] += change
        self.live += change * size

    cdef void give_back_pages(self) noexcept:
        """Once three quarters of what it holds are dead."""
        cdef size_t page, first = 0, pages = HUGE_PAGE // PAGE
        if not 0 < 4 * self.live < min(self.held, self.used):
            return
        close_slab(self)
        self.held = self.live
        # Or the system would fill the holes again.
        mman.madvise(self.data, HUGE_PAGE, MADV_NOHUGEPAGE)
        for page in range(pages + 1):
            if page == pages or self.arrays_on_page[page]:
                if first < page:
                    mman.madvise(self.data + first * PAGE, (page - first) * PAGE, mman.MADV_DONTNEED)
                first = page + 1


@cython.final
@cython.no_gc
cdef class SlabMemory:
    """The owner of one array's bytes."""

    cdef Slab slab
    cdef size_t start
    cdef size_t size

    def __dealloc__(self):
        if self.slab is not None:
            self.slab.count(self.start, self.size, -1)
            self.slab.give_back_pages()

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.slab.data + self.start, self.size, False, flags)


# The slab that is being filled. Only its arrays keep it alive.
cdef PyObject* open_slab = NULL
# An array from the heap, and the bytes of those that have been made since.
cdef object watched_array = None
cdef size_t bytes_since_watched = 0


cdef void close_slab(Slab slab) noexcept:
    global open_slab
    if open_slab == <PyObject*>slab:
        open_slab = NULL


cdef void watch_array(array, size_t size) noexcept:
    global watched_array, bytes_since_watched
    if SMALLEST_IN_SLAB <= size <= LARGEST_IN_SLAB:
        if watched_array is None:
            watched_array, bytes_since_watched = array, 0
        bytes_since_watched += size


cdef SlabMemory cut_from_slab(size_t size):
    """None for an array that belongs on the heap."""
    global open_slab, watched_array
    cdef bint is_piling_up = False
    cdef Slab slab = None if open_slab == NULL else <Slab>open_slab
    if not SMALLEST_IN_SLAB <= size <= LARGEST_IN_SLAB or not has_small_pages:
        return None
    if slab is not None and slab.used + size > HUGE_PAGE:
        is_piling_up, slab, open_slab = 2 * slab.live > slab.used, None, NULL
    elif watched_array is not None and bytes_since_watched > PILE_BYTES:
        is_piling_up, watched_array = references_to(<PyObject*>watched_array) > 1, None
    if slab is None:
        if not is_piling_up:
            return None
        slab = Slab()
        if slab.data == NULL:
            return None
        open_slab = <PyObject*>slab
    cdef SlabMemory memory = SlabMemory.__new__(SlabMemory)
    memory.slab, memory.start, memory.size = slab, slab.used, size
    slab.count(slab.used, size, 1)
    slab.used += size + (-size & 15)
    return memory

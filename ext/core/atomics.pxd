# Memory that threads or processes share.

from core.types cimport u64

cdef extern from * nogil:
    """
    #define tm_load_shared(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
    #define tm_store_shared(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
    #define tm_add_shared(at, value) __atomic_fetch_add(at, value, __ATOMIC_ACQ_REL)
    #define tm_finish_reads() __atomic_thread_fence(__ATOMIC_ACQUIRE)
    """
    u64 load_shared "tm_load_shared"(const u64* at)
    void store_shared "tm_store_shared"(u64* at, u64 value)
    # Returns what was there before.
    u64 add_shared "tm_add_shared"(u64* at, u64 value)
    # No earlier read is put off until after a later one.
    void finish_reads "tm_finish_reads"()

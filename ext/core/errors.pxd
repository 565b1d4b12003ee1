# Raising from code that has released the GIL.


cdef inline int refuse_text(const char* reason) except -1 with gil:
    from tokmap.errors import InputError
    raise InputError(reason.decode(), "text")


cdef inline int out_of_memory() except -1 with gil:
    raise MemoryError

cimport cython

@cython.final
cdef class Attention:
    cdef public bint asked

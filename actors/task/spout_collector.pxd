cimport cython
from libc.stdint cimport int64_t, uint64_t

from rainband.topology.core cimport raw

from .collector cimport Attention, OutputCollector
from .ledger cimport Ledger, Tree
from .routes cimport Output
from .trees cimport Anchor

cdef int64_t NO_TIME
cdef int NOT_DIRECT

@cython.final
cdef class SpoutCollector(OutputCollector):
    cdef readonly Ledger ledger
    cdef public bint ended
    cdef str _component
    cdef bint _tracked, _attended
    cdef object _attend
    cdef Attention _attention
    cdef Anchor _anchor
    cdef bytearray _root

    @cython.locals(calls=Py_ssize_t, before=int64_t)
    cpdef Py_ssize_t pull(self, object next_tuple, Py_ssize_t limit) except -1
    cdef int _emit(self, Output output, object values, int direct, object id) except -1
    @cython.locals(tree=Tree)
    cdef Tree _admit(self, Output output, int direct, object id, Tree heir_to)
    @cython.locals(anchor=Anchor, root=uint64_t)
    cdef int _launch(self, Output output, Tree tree) except -1

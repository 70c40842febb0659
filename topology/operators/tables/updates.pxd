cimport cython

from rainband.topology.core cimport tuples
from rainband.topology.core.tuples cimport Tuple

from ..keys cimport KeyReader
from ..removal.bags cimport Bags

@cython.final
cdef class RowUpdates:
    cdef object _state, _emit, _emit_delete, _is_deleted, _on_new_key
    cdef KeyReader _key
    cdef bint _retracts

    @cython.locals(deleted=bint)
    cpdef process(self, Tuple tup)

@cython.final
cdef class GroupUpdates:
    cdef dict _changed
    cdef object _state, _bolt
    cdef KeyReader _key, _id
    cdef Bags _bags

    @cython.locals(group=list)
    cpdef process(self, Tuple tup)

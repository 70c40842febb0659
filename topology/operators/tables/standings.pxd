cimport cython

from rainband.topology.core cimport raw, tuples
from rainband.topology.core.tuples cimport Tuple

from ..keys cimport KeyReader
from .ordering cimport RowOrder

@cython.final
cdef class Standings:
    cdef object _bolt, _state
    cdef dict _changed
    cdef KeyReader _key
    cdef Py_ssize_t _n
    cdef RowOrder _order

    @cython.locals(runs=list)
    cpdef process(self, Tuple tup)
    @cython.locals(found=list, run=list)
    cpdef list best(self, list runs)
    @cython.locals(index=Py_ssize_t, run=list)
    cpdef insert(self, list runs, object row)
    @cython.locals(index=Py_ssize_t, run=list, place=Py_ssize_t)
    cdef _remove(self, list runs, object row)
    @cython.locals(low=Py_ssize_t, high=Py_ssize_t, middle=Py_ssize_t)
    cdef Py_ssize_t _run_for(self, list runs, object row) except -1

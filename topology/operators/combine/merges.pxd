cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport raw
from rainband.topology.core.tuples cimport Tuple

from ..adders cimport Merger
from ..keys cimport KeyReader
from ..windows.lone_sessions cimport LoneSessions

cdef Py_ssize_t START, END, ACC, IS_NEW

cdef class Merges:
    cdef object _bolt, _state, _slowly, _others
    cdef KeyReader _key
    cdef Py_ssize_t _pane
    cdef bint _is_quick
    cdef Merger _merger

    cpdef process(self, Tuple tup)
    cdef bint _merge(self, object key, Tuple tup) except -1

cdef class TotalMerges(Merges):
    cdef dict _changed

    cdef bint _merge(self, object key, Tuple tup) except -1

cdef class PaneMerges(Merges):
    @cython.locals(panes=dict)
    cdef bint _merge(self, object key, Tuple tup) except -1

cdef class SessionMerges(Merges):
    cdef LoneSessions _lone
    cdef int64_t _gap, _latest

    @cython.locals(
        kept=list, sessions=list, last=list, start=int64_t, end=int64_t, began=int64_t, ended=int64_t
    )
    cdef bint _merge(self, object key, Tuple tup) except -1

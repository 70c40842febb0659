cimport cython
from libc.stdint cimport int64_t

from rainband.topology.components.containers.schedule cimport Schedule
from rainband.topology.core cimport raw

from ..results cimport Results

cdef Py_ssize_t START, END, ACC

@cython.final
cdef class LoneSessions:
    cdef object _state, _close
    cdef int64_t _waits
    cdef Results _results
    cdef Schedule _due

    cdef begin(self, object key, int64_t start, int64_t end, list acc)
    @cython.locals(due=list, item=tuple, kept=list)
    cpdef close_due(self, int64_t watermark)
    @cython.locals(sessions=list, first=list, end=int64_t)
    cdef _visit(self, object key, list kept, int64_t watermark)

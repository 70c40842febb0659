cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core.binary.packed cimport Packed

from ..adders cimport Merger
from ..keys cimport KeyReader
from ..results cimport Results

@cython.final
cdef class RecentPanes:
    cdef object _bolt, _grid
    cdef KeyReader _key
    cdef Merger _merger
    cdef Results _results
    cdef dict _panes, _closing
    cdef list _starts
    cdef Py_ssize_t _place, _size
    cdef int64_t _end

    @cython.locals(columns=list, merger=Merger, panes=Packed, accs=dict, row=Py_ssize_t)
    cpdef Py_ssize_t take(self, object block, Py_ssize_t start) except -1
    cdef dict _pane(self, object start)
    @cython.locals(found=dict, copies=dict, part=dict)
    cdef dict _merged(self, list parts)
    cdef _emit_closing(self)

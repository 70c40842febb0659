cimport cython
from libc.stdint cimport int64_t

from ..core cimport raw
from ..core.binary.packer cimport Packer

cdef Py_ssize_t MAX_ROWS
cdef int IN_UTC

@cython.locals(results=list, place=Py_ssize_t)
cpdef list finished(list acc, list finishers)

@cython.final
cdef class Results:
    cdef object _bolt
    cdef list _finishers, _packers
    cdef Packer _times
    cdef Py_ssize_t _key_count, _size

    cpdef add_totals(self, object keys, object state)
    @cython.locals(bounds=tuple)
    cdef add_window(self, dict accs, int64_t start, int64_t end)
    cdef add_session(self, object key, list acc, int64_t start, int64_t end)
    @cython.locals(results=list, place=Py_ssize_t, is_found=bint)
    cdef bint _add(self, object key, tuple bounds, list acc) except -1
    @cython.locals(packer=Packer)
    cdef inline int _put(self, Py_ssize_t place, object value) except -1
    cpdef send(self)

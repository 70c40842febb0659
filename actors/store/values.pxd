cimport cython

from rainband.topology.core cimport raw

from rainband.topology.core.binary cimport rows
from rainband.topology.core.binary.rows cimport PackedRow, RowWriter

cdef int TEXT, BYTES, INT, WITH_CLASSES, PLAIN, ROWS, MAX_DEPTH
cdef object _dumps, _loads
cdef frozenset _OTHER_SCALARS

cpdef bint has_classes(bytes data) noexcept

@cython.final
cdef class Codec:
    cdef object _pickles
    cdef RowWriter _rows
    cdef readonly set classes

    @cython.locals(data=bytes)
    cpdef bytes encode(self, object value, object shelve=*)
    @cython.locals(data=bytearray)
    cpdef bytes encode_plain(self, object value)
    @cython.locals(tag=int)
    cpdef object decode(self, bytes data, object unshelve=*)

cdef bint _is_plain(object value, int depth) except -1
cdef bint _are_plain(object values, int depth) except -1

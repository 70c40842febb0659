cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport raw
from rainband.topology.core.binary cimport packed
from rainband.topology.core.binary.packed cimport Packed

from rainband.topology.core.binary.buffer cimport Buffer, Reader

cdef Py_ssize_t MAX_TUPLE, MIN_PART, MAX_ITEMS
cdef list _recent
cdef bytearray _recent_keys
cdef int FIRST_TAG
cdef int NONE, FALSE, TRUE, BYTE, INT, FLOAT, ASCII, TEXT, BYTES, PICKLE, SHORT_ASCII
cdef int TIME, BYTES_PART, LIST, DICT, DECIMAL, DATE

@cython.final
cdef class Row(Buffer):
    cdef readonly dict definitions
    cdef readonly list parts
    cdef Py_ssize_t apart
    cdef object _pickler, _capture

    @cython.locals(index=Py_ssize_t)
    cpdef int encode(self, object values, tuple fields) except -1
    @cython.locals(index=Py_ssize_t, column=Packed, at=Py_ssize_t)
    cdef int encode_packed(self, list columns, Py_ssize_t row, tuple fields) except -1
    cdef inline int _begin(self) except -1
    @cython.locals(start=Py_ssize_t, size=Py_ssize_t, at=Py_ssize_t, is_ascii=bint)
    cdef inline int _packed_text(self, Packed column, Py_ssize_t row) except -1
    @cython.locals(at=Py_ssize_t)
    cdef int restore(self, bytes contents, dict definitions, list parts) except -1
    @cython.locals(at=Py_ssize_t)
    cdef Py_ssize_t _tag(self, int tag, Py_ssize_t body) except -1
    @cython.locals(at=Py_ssize_t)
    cdef Py_ssize_t _sized(self, int tag, Py_ssize_t size) except -1
    @cython.locals(at=Py_ssize_t, size=Py_ssize_t)
    cdef int _text(self, str text) except -1
    @cython.locals(at=Py_ssize_t)
    cdef int _other_text(self, str text) except -1
    @cython.locals(at=Py_ssize_t)
    cdef int _value(self, object value, object field) except -1
    @cython.locals(at=Py_ssize_t)
    cdef int _container(self, object value) except -1
    cdef int _item(self, object value) except -1
    @cython.locals(at=Py_ssize_t)
    cdef int _integer(self, int64_t value) except -1
    @cython.locals(at=Py_ssize_t)
    cdef int _blob(self, int tag, bytes blob) except -1
    cdef int _add_part(self, object view) except -1
    cdef int _check_room(self, Py_ssize_t size) except -1
    @cython.locals(start=Py_ssize_t)
    cdef int _pickle(self, object value, object field) except -1
    @cython.locals(at=Py_ssize_t, size=Py_ssize_t)
    cpdef write(self, object part)

cdef Py_ssize_t _room_after(object value, Py_ssize_t room) except? -1000
@cython.locals(micros=int64_t)
cdef object _read_time(Reader reader, int kind)
cdef object _unpickle(Reader reader)
@cython.locals(count=Py_ssize_t, items=list, pairs=dict, _=Py_ssize_t)
cdef object _read_container(Reader reader, int tag, int depth)
@cython.locals(tag=int)
cdef object _read_item(Reader reader, int depth)

@cython.locals(data=bytes, tag=int, size=Py_ssize_t)
cdef object read_value(Reader reader)

@cython.locals(reader=Reader)
cpdef list decode(bytes contents, dict definitions, list parts=*)

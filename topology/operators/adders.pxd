cimport cython
from libc.stdint cimport int64_t

from ..core cimport raw, tuples
from ..core.binary.packed cimport Packed
from ..core.tuples cimport Tuple
from ..components.outlets cimport StageInput
from . cimport integers

cdef int MEANS, DISTINCT, COUNT, SUM, MEAN, MIN, MAX
cdef dict _panes

@cython.final
cdef class AggregateColumn:
    cdef Py_ssize_t index, field
    cdef int shortcut
    cdef object read, add, check, new

@cython.final
cdef class Adder:
    cdef list _columns, _checked

    @cython.locals(column=AggregateColumn)
    cpdef list add(self, list acc, Tuple tup)

@cython.final
cdef class Merger:
    cdef Adder _adder
    cdef list _empty
    cdef Py_ssize_t _first
    cdef Tuple _spare

    @cython.locals(index=Py_ssize_t)
    cdef list merge(self, list acc, Tuple tup)
    @cython.locals(index=Py_ssize_t, column=Packed)
    cdef list merge_row(self, list acc, list columns, Py_ssize_t row)
    @cython.locals(index=Py_ssize_t)
    cdef list merge_other(self, list acc, list other)

@cython.final
cdef class Feed:
    cdef object _state, _key_of, _otherwise, _pane, _grid
    cdef Py_ssize_t _key_field
    cdef Adder _adder
    cdef int64_t _width, _offset, _start, _end
    cdef public int64_t closed

    cpdef process(self, Tuple tup)
    @cython.locals(panes=dict, micros=int64_t)
    cdef bint _add(self, Tuple tup) except -1
    cdef int _turn_to(self, int64_t micros) except -1

cdef class Combining(StageInput):
    cdef object _name
    cdef Feed _feed
    cdef bint _captures

    cpdef take(self, Tuple tup)

cdef object _captured(AggregateColumn column, object value)
@cython.locals(index=Py_ssize_t)
cdef bint _has_mutable(Tuple tup) except -1
cdef inline bint _is_found(object value) noexcept
cdef inline bint _are_numbers(object one, object other) noexcept
cdef inline bint _are_alike(object one, object other) except -1

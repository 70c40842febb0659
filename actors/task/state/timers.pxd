cimport cython

from ..time cimport partitions

@cython.final
cdef class Moments:
    cdef dict due
    cdef list heap
    cdef object overflow
    cdef Py_ssize_t count, limit

    cdef clear(self)
    cdef add(self, timer, micros)
    cdef remove(self, timer, micros)
    cdef object first(self)

@cython.final
cdef class Timers:
    cdef bint _timed
    cdef object _on_set, _state, _live
    cdef dict _clocks

    cpdef get(self, key, name)
    @cython.locals(moments=Moments)
    cpdef cancel(self, key, name)
    @cython.locals(moments=Moments)
    cpdef index(self)
    @cython.locals(moments=Moments)
    cpdef next(self, clock)
    @cython.locals(moments=Moments)
    cpdef last(self, clock)
    @cython.locals(moments=Moments)
    cpdef pop(self, clock, until)
    @cython.locals(moments=Moments)
    cdef _add(self, key, name, clock, micros, at)
    cdef object _first_spilled(self, clock, overflow)

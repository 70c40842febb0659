cimport cython

from ..time cimport partitions

@cython.final
cdef class Moments:
    cdef dict due
    cdef list heap

    cdef object first(self)

@cython.final
cdef class Timers:
    cdef bint _timed
    cdef object _on_set
    cdef dict _state, _live, _clocks

    @cython.locals(moments=Moments)
    cpdef get(self, key, name)
    @cython.locals(moments=Moments)
    cpdef cancel(self, key, name)
    @cython.locals(moments=Moments)
    cpdef next(self, clock)
    @cython.locals(moments=Moments)
    cpdef last(self, clock)
    @cython.locals(moments=Moments)
    cpdef pop(self, clock, until)
    @cython.locals(moments=Moments, saved=list)
    cpdef save(self)
    @cython.locals(moments=Moments)
    cdef _add(self, key, name, clock, micros, at)

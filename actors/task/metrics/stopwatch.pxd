cimport cython

cdef object _BUSY

@cython.final
cdef class Stopwatch:
    cdef object _now, _activity
    cdef double _since
    cdef dict _totals

    @cython.locals(seconds=double)
    cpdef object switch(self, object activity, double now)

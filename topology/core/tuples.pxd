cimport cython
from libc.stdint cimport int64_t

from . cimport raw

cdef class Tuple:
    cdef readonly int _task
    cdef readonly bint _deleted
    cdef readonly int64_t _micros, _lateness
    cdef object _hold

@cython.locals(tup=Tuple, index=Py_ssize_t)
cpdef Tuple make_tuple(object cls, object values, int task=*, int64_t micros=*)

@cython.locals(index=Py_ssize_t, values=list)
cpdef list values_of(Tuple tup)

@cython.locals(size=Py_ssize_t, index=Py_ssize_t)
cpdef tuple row_of(Tuple tup)

@cython.locals(index=Py_ssize_t)
cdef int fill(Tuple tup, tuple fields, object values, Tuple parent) except -1

@cython.locals(tup=Tuple)
cpdef Tuple derive(object cls, object values, Tuple parent, object stamp=*)

@cython.locals(made=Tuple)
cpdef Tuple as_deleted(Tuple tup)

cdef bint is_immutable(object value) except -1

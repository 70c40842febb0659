cimport cython

from rainband.topology.core cimport raw
from rainband.topology.core.tuples cimport Tuple

cdef double SCALE, LARGEST

cdef class Bag:
    cpdef start(self)
    cpdef add(self, acc, id, value)
    cpdef remove(self, acc, id, value)
    cpdef result(self, acc)

cdef class CountBag(Bag):
    cpdef start(self)
    cpdef add(self, acc, id, value)
    cpdef remove(self, acc, id, value)
    cpdef result(self, acc)

cdef class SumBag(Bag):
    cdef object _others
    cdef bint _averages

    cpdef start(self)
    @cython.locals(sums=list)
    cpdef add(self, acc, id, value)
    @cython.locals(sums=list)
    cpdef remove(self, acc, id, value)
    @cython.locals(sums=list)
    cpdef result(self, acc)
    @cython.locals(number=double, product=double)
    cdef bint _shift(self, list sums, object value, bint adds) except -1
    cdef object _numbers(self, list sums)

@cython.final
cdef class BagColumn:
    cdef Bag bag
    cdef Py_ssize_t field
    cdef object read, condition

@cython.final
cdef class Bags:
    cdef list _columns

    @cython.locals(column=BagColumn, accs=list)
    cpdef list start(self)
    @cython.locals(column=BagColumn, values=list)
    cpdef list read(self, Tuple tup)
    @cython.locals(column=BagColumn, index=Py_ssize_t)
    cpdef add(self, list accs, id, list values)
    @cython.locals(column=BagColumn, index=Py_ssize_t)
    cpdef remove(self, list accs, id, list values)
    @cython.locals(column=BagColumn, index=Py_ssize_t, results=list)
    cpdef list results(self, list accs)

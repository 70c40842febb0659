cimport cython

from rainband.topology.core cimport raw

@cython.locals(lines=list, start=Py_ssize_t, end=Py_ssize_t)
cpdef list split_lines(str text)
@cython.locals(count=Py_ssize_t, start=Py_ssize_t, end=Py_ssize_t)
cpdef Py_ssize_t count_objects(bytes data) except -1

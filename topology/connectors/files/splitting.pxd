cimport cython

@cython.locals(lines=list, start=Py_ssize_t, end=Py_ssize_t)
cpdef list split_lines(str text)

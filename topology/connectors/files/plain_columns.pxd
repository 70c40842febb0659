cimport cython
from libc.stdint cimport int64_t

from rainband.topology.connectors.common.values cimport cell_bytes
from rainband.topology.connectors.common.values.cells cimport CellReader
from rainband.topology.core cimport raw
from rainband.topology.core.binary.packed cimport Packed
from rainband.topology.core.binary.packer cimport Packer

from . cimport plain_lines
from .plain_lines cimport PlainLines

cdef object _decode

@cython.final
cdef class PlainColumns:
    cdef PlainLines _lines
    cdef list _optional, _packers
    cdef readonly bint is_usable

    @cython.locals(at=Py_ssize_t, index=Py_ssize_t, reader=CellReader)
    cpdef list read(self, list readers, bytes block)
    @cython.locals(
        kinds=bytearray, values=bytearray, cell=Py_ssize_t, stop=Py_ssize_t, first=Py_ssize_t,
        kind=int, place=Py_ssize_t, span=int64_t, start=Py_ssize_t, size=Py_ssize_t
    )
    cdef int _pack(self, bytes data, Py_ssize_t index, CellReader reader, Packer packer) except -1

cimport cython
from libc.stdint cimport int64_t, uint64_t

from rainband.topology.core cimport keyhash, raw, tuples
from rainband.topology.core.binary cimport packed
from rainband.topology.core.binary.packed cimport Packed
from rainband.topology.core.tuples cimport Tuple

from rainband.topology.components.outlets cimport StageInput
from rainband.actors.wire cimport codec
from rainband.actors.wire.payload cimport OpenBatch
from rainband.actors.wire.codec cimport Row
from ..time.partitions cimport EventTime
from .routes cimport Output, Route
from .gathering cimport Gathering
from .anchors cimport Anchor

cdef uint64_t GOLDEN
cdef int64_t NO_TIME
cdef int NOT_DIRECT, DELETED

cdef class OutputCollector:
    cdef readonly dict outputs
    cdef readonly EventTime times
    cdef int deleted
    cdef int64_t late, partition
    cdef public bint dropping, may_overdraw
    cdef public list overdrawn
    cdef Output _default
    cdef object _worker, _clock, _log
    cdef bint _warned
    cdef Row _row
    cdef uint64_t _random, _edge, _thread
    cdef int64_t _serial
    cdef public int64_t emitted, failed, errors
    cdef readonly object problem
    cdef readonly int64_t combined
    cdef StageInput _first
    cdef bint _captures
    cdef object _type
    cdef int _task
    cdef Tuple _spare
    cdef Gathering _gathering
    cdef object _event_times, _start_tree

    @cython.locals(
        refused=list, values=list, micros=bytes, lateness=bytes, partitions=bytes, time=int64_t,
        anchor=Anchor, row=Py_ssize_t, index=Py_ssize_t, at=Py_ssize_t, column=Packed, routed=list,
        first=Route
    )
    cpdef list send_columns(
        self, Output output, list columns, bytes origins, list deletes, object stamps
    )
    @cython.locals(route=Route, micros=int64_t)
    cpdef bint send_block(self, Output output, object block, Py_ssize_t task) except -1
    @cython.final
    cdef int _gather(self, object values, int64_t micros) except -1
    @cython.final
    cdef uint64_t new_edge(self) noexcept
    @cython.final
    cdef int64_t new_serial(self) noexcept
    @cython.final
    cdef int _check_thread(self) except -1
    @cython.final
    @cython.locals(output=Output)
    cdef Output _output(self, object stream)
    @cython.final
    @cython.locals(plain=bint)
    cdef object _ordered(self, Output output, object values)
    @cython.final
    @cython.locals(plain=bint)
    cdef int _prepare(self, Output output, object values, int direct) except -1
    @cython.final
    @cython.locals(route=Route)
    cdef inline int _choose(self, Output output, object values, int direct) except -1
    @cython.final
    @cython.locals(route=Route)
    cdef int _send(self, Output output, Anchor anchor, int64_t micros) except -1
    @cython.final
    @cython.locals(input=int, late=int64_t, partition=int64_t)
    cdef int _add(self, Route route, OpenBatch batch, Anchor anchor, int64_t micros) except -1
    cdef bint _overdraws(self, OpenBatch batch) except -1
    cdef OpenBatch _wait_for_credit(self, Route route, OpenBatch batch)
    cdef int _add_to_several(self, Route route, Anchor anchor, int64_t micros) except -1
    @cython.final
    @cython.locals(tup=Tuple, index=Py_ssize_t)
    cdef int _capture(self, object values) except -1
    @cython.final
    @cython.locals(tup=Tuple)
    cdef int _combine(self, int64_t micros, int64_t late) except -1
    cdef object _copy(self, object value, object field)

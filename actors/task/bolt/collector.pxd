cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport raw
from rainband.topology.core.binary cimport packed
from rainband.topology.core.tuples cimport Tuple

from rainband.actors.wire cimport codec
from rainband.actors.wire.codec cimport Row
from ..time cimport partitions
from ..emit.collector cimport OutputCollector
from ..emit.routes cimport Output
from ..emit.anchors cimport Acker, Anchor, Hold

cdef int64_t NO_TIME
cdef int NOT_DIRECT, DELETED

cdef int64_t _micros(object time, partitions.EventTime times) except? -1

@cython.final
cdef class BoltCollector(OutputCollector):
    cdef readonly Acker acker
    cdef readonly int64_t acked, late_tuples
    cdef public int64_t extra_rows
    cdef readonly Tuple current
    cdef Anchor anchor, _unanchored
    cdef public int64_t watermark
    cdef int64_t micros, _joint_micros, _staged_bytes
    cdef int64_t input_late
    cdef str _component
    cdef bint _in_requests
    cdef readonly object relay
    cdef dict _partition_keys
    cdef int64_t input_partition
    cdef public bint staging
    cdef bint checkpointed, keeps_holds, has_staged
    cdef tuple _all
    cdef list _staged, _acks

    cpdef int leave(self) except -1
    cpdef int enter(self, Tuple tup, Tuple holder) except -1
    @cython.locals(hold=Hold)
    cpdef int share(self, Tuple carrier) except -1
    cpdef int release(self, Tuple tup) except -1
    @cython.locals(anchor=Anchor, micros=int64_t, late=int64_t, holder=Tuple)
    cpdef int emit_rows(self, Output output, object rows, list holders, list stamps) except -1
    @cython.locals(output=Output)
    cpdef emit_block(self, object block)
    @cython.locals(micros=bytes, lateness=bytes, row=Py_ssize_t)
    cdef _emit_each(self, Output output, list columns, object stamps)
    @cython.locals(hold=Hold, output=Output)
    cpdef int send_staged(self) except -1
    @cython.locals(micros=int64_t, anchor=Anchor, earlier=Tuple)
    cdef int _emit(self, Output output, object values, int direct, object anchors, object time) except -1
    @cython.locals(keys=dict, sender=int, has_ended=bint)
    cdef int _observe(self, int64_t micros) except -1
    @cython.locals(row=Row)
    cdef int _stage(self, Output output, Anchor anchor, int64_t micros, bint is_joint) except -1
    @cython.locals(hold=Hold, roots=bytes, at=Py_ssize_t)
    cdef Anchor _join(self, object anchors)
    @cython.locals(tup=Tuple, hold=Hold)
    cdef Hold _hold_of(self, object given, str action)

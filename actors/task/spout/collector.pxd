cimport cython
from libc.stdint cimport int64_t, uint64_t

from rainband.topology.core cimport raw, tuples
from rainband.topology.core.tuples cimport Tuple

from rainband.actors.wire cimport codec
from ..attention cimport Attention
from ..emit.collector cimport OutputCollector
from ..emit.gathering cimport Gathering
from ..time.partitions cimport EventTime
from .ledger cimport Ledger, Tree
from ..emit.routes cimport KeyCheck, Output
from ..emit.anchors cimport Anchor

cdef int64_t NO_TIME
cdef int NOT_DIRECT

@cython.final
cdef class SpoutCollector(OutputCollector):
    cdef readonly Ledger ledger
    cdef public bint ended, ran_dry, time_next
    cdef readonly object log, requests, agreed, escaped
    cdef readonly set behind
    cdef str _component
    cdef bint _tracked, _logs_rows, _logs_ids, _acks, _attended, _tags, _survives
    cdef Output _errors
    cdef KeyCheck _key_check
    cdef object _attend
    cdef Attention _attention
    cdef Anchor _anchor
    cdef bytearray _root

    @cython.locals(fruitful=Py_ssize_t, before=int64_t, was_empty=bint)
    cpdef Py_ssize_t pull(self, object next_tuple, Py_ssize_t limit) except -1
    @cython.locals(output=Output)
    cpdef int replay(self, Tree tree) except -1
    @cython.locals(micros=int64_t, late=int64_t, combined=bint, goes=bint)
    cdef int _emit(self, Output output, object values, int direct, object id, object partition) except -1
    @cython.locals(output=Output, gathering=Gathering, times=EventTime, found=bytes)
    cpdef bint offer_batch(self, object batch, object partition) except -1
    @cython.locals(
        gathering=Gathering, times=EventTime, count=Py_ssize_t, tag=int64_t, micros=bytes
    )
    cdef int _gather_batch(
        self, object batch, bytes found, Py_ssize_t start, object partition
    ) except -1
    @cython.locals(output=Output)
    cpdef bint wants_batches(self) except -1
    cdef inline int _heed(self) except -1
    cdef int _combine_or_escape(self, int64_t micros, int64_t late) except -1
    cdef bint _is_refused(
        self, Output output, object values, int direct, object id, object partition, bint combined
    ) except -1
    cdef inline int _ready(self, Output output, object values, int direct, bint combined) except -1
    cdef int _dispatch(self, Output output, int direct, object id, int64_t micros) except -1
    @cython.locals(tree=Tree)
    cdef Tree _admit(self, Output output, int direct, object id, int64_t micros, Tree replaced)
    @cython.locals(anchor=Anchor, root=uint64_t)
    cdef int _launch(self, Output output, Tree tree) except -1

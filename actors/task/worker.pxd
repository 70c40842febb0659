cimport cython

from rainband.actors.wire.links cimport Link, Links
from rainband.actors.wire.payload cimport OpenBatch
from rainband.actors.wire.signing cimport Frame
from rainband.actors.wire.transfer cimport Transfer
from .attention cimport Attention
from .metrics.stopwatch cimport Stopwatch

cdef object _CREDIT, _ACKS, _BUSY
cdef int MAX_READS
cdef double FOREVER, SLEPT

@cython.final
cdef class Worker:
    cdef readonly object graph, tell, assignment, meter, taps
    cdef readonly dict step_of, batches, ack_batches
    cdef readonly Attention attention
    cdef readonly Links links
    cdef readonly Transfer transfer
    cdef readonly bint stopped
    cdef readonly Py_ssize_t obeyed
    cdef object _task, _peers, _context, _clock, _now, _listener, _opening, _commands, _standing
    cdef object _inbox, _on_frame, _receive, _next_part
    cdef Stopwatch _stopwatch
    cdef double _link_timeout, _read_until, _waited, _waiting_since
    cdef bint _halted

    @cython.locals(now=double, waited=double, reads=int)
    cpdef poll(self, double timeout=*, object why=*)
    cpdef double worked(self) except? -1
    @cython.locals(began=double, now=double)
    cdef object _wait(self, double timeout, object why)

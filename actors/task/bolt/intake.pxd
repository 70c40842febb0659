cimport cython

from rainband.actors.wire.links cimport Link
from rainband.actors.wire.signing cimport Frame
from rainband.actors.wire.transfer cimport Transfer
from ..worker cimport Worker
from .dispatcher cimport Dispatcher
from .inputs cimport Inputs

@cython.final
cdef class Intake:
    cdef Inputs _inputs
    cdef Dispatcher _dispatcher
    cdef Worker _worker
    cdef object _sampler, _now, _call, _pace
    cdef double _seconds

    @cython.locals(dispatcher=Dispatcher, transfer=Transfer, link=Link, start=double)
    cpdef bint process(self, Frame frame) except -1

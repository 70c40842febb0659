cimport cython

from rainband.actors.wire.links cimport Link
from rainband.actors.wire.signing cimport Frame
from rainband.actors.wire.transfer cimport Transfer
from ..worker cimport Worker
from .dispatcher cimport Dispatcher
from .inputs cimport Inputs

cdef object _TUPLES, _IDLE

@cython.final
cdef class Intake:
    cdef Inputs _inputs
    cdef Dispatcher _dispatcher
    cdef Worker _worker
    cdef object _sampler, _now, _pace, _make_room
    cdef double _seconds
    cdef readonly bint is_calling

    @cython.locals(worker=Worker, frame=Frame, obeyed=Py_ssize_t)
    cpdef serve(self)
    @cython.locals(dispatcher=Dispatcher, transfer=Transfer, link=Link, start=double, end=double, done=bint)
    cpdef bint process(self, Frame frame) except -1

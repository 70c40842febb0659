"""The two state machines of a spout's task. They move independently.

`Flow` says whether the coordinator lets tuples flow:

    WAITING > FLOWING <> PAUSED       a checkpoint pauses a spout, and `Release` ends the pause
    WAITING > PAUSED                  the first checkpoint has yet to commit
    any > WAITING                     a recovery has begun
    any > HALTING > WAITING           a rollback, for a spout that stays open through it

`Reading` says how near the spout is to the end of its input:

    READING > DRAINING > ASKING > ENDED, where the middle two may be skipped
    any > READING                     a rollback has undone the end

A spout waits only for the coordinator here, so the deadlines are the coordinator's.
"""

from enum import Enum, auto

from rainband.actors.phases import transitions


class Flow(Enum):
    WAITING = auto()
    FLOWING = auto()
    PAUSED = auto()
    HALTING = auto()  # it must answer `Halted` as soon as no tuple is half sent


class FlowTrigger(Enum):
    GO = auto()
    GO_PAUSED = auto()
    PAUSING_BARRIER_SENT = auto()
    RELEASE = auto()
    REFRESH = auto()
    HALT = auto()
    HALT_ANSWERED = auto()


FLOW = transitions(
    ([Flow.WAITING], FlowTrigger.GO, Flow.FLOWING),
    ([Flow.WAITING], FlowTrigger.GO_PAUSED, Flow.PAUSED),
    ([Flow.FLOWING], FlowTrigger.PAUSING_BARRIER_SENT, Flow.PAUSED),
    ([Flow.PAUSED], FlowTrigger.RELEASE, Flow.FLOWING),
    ([Flow.WAITING, Flow.FLOWING, Flow.PAUSED], FlowTrigger.REFRESH, Flow.WAITING),
    ([Flow.WAITING, Flow.FLOWING, Flow.PAUSED], FlowTrigger.HALT, Flow.HALTING),
    ([Flow.HALTING], FlowTrigger.HALT_ANSWERED, Flow.WAITING),
)


class Reading(Enum):
    READING = auto()
    DRAINING = auto()  # it emits nothing new, and waits for what is pending
    ASKING = auto()  # under tuple trees: it has asked the coordinator whether it may end
    ENDED = auto()


class ReadingTrigger(Enum):
    DRAIN = auto()
    ASKED_TO_END = auto()
    END_SENT = auto()
    ROLLED_BACK = auto()


READING = transitions(
    ([Reading.READING], ReadingTrigger.DRAIN, Reading.DRAINING),
    ([Reading.READING, Reading.DRAINING], ReadingTrigger.ASKED_TO_END, Reading.ASKING),
    ([Reading.READING, Reading.DRAINING, Reading.ASKING], ReadingTrigger.END_SENT, Reading.ENDED),
    (Reading, ReadingTrigger.ROLLED_BACK, Reading.READING),
)

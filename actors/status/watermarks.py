"""Explains a watermark that stands still, or that has run far ahead of the clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from rainband.topology.core.graph import Step

from ..protocol.reports import Measures

NOTICED_AFTER = 10.0
PROBLEM_AFTER = 60.0


@dataclass(frozen=True)
class HeldWatermark:
    """Names the partition that has held a step's watermark still for ten seconds or more.

    Attributes:
        partition: the partition, as text.
        seconds: how long its event time has not moved.
        others_are_ahead: whether other partitions have later times, which wait for this one.
        summary: says all that in a sentence, with the cure.
    """

    partition: str
    seconds: float
    others_are_ahead: bool
    summary: str


def held_watermark(step: Step, measures: Sequence[Measures]) -> HeldWatermark | None:
    found = [m.slowest for m in measures if m.slowest]
    slowest = min(found, key=lambda partition: partition.reached, default=None)
    if slowest is None or slowest.seconds < NOTICED_AFTER:
        return None
    ahead = any(partition.latest > slowest.reached for partition in found)
    if slowest.is_behind:
        cure = "It has more to read, so look for what slows its source."
    elif ahead:
        cure = f"If it may be quiet, give {step.name!r} idle_after=."
    else:
        cure = f"To close them while the input is quiet, give {step.name!r} advance_when_idle=True."
    summary = (
        f"{slowest.name} has held the watermark still for {slowest.seconds:,.0f} s, so later "
        f"windows stay open. {cure}"
    )
    return HeldWatermark(slowest.name, slowest.seconds, ahead, summary)


def watermark_problem(step: Step, measures: Sequence[Measures]) -> str | None:
    """Describes a watermark that is wrong. An input that is quiet as a whole is no problem."""
    if name := next((m.far_ahead for m in measures if m.far_ahead), None):
        return (
            f"a time in {name} has taken the watermark over a day past the clock, so sound tuples "
            f"are late. Give {step.name!r} max_ahead=, and resume once with "
            f"reset_watermarks=[{step.name!r}]."
        )
    held = held_watermark(step, measures)
    return (
        held.summary if held and held.others_are_ahead and held.seconds >= PROBLEM_AFTER else None
    )

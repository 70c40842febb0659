"""The bolts that join two streams."""

from .interval import SIDES, How, Join, On, Within, pairs

__all__ = ["SIDES", "How", "Join", "On", "Within", "pairs"]

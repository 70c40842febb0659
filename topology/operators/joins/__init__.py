"""The bolts that join a stream to another, or to a table."""

from .interval import How, Join, Within
from .sides import SIDES, On, Sides

__all__ = ["SIDES", "How", "Join", "On", "Sides", "Within"]

"""The operators that keep, aggregate, rank and join tables.

A change is a tuple: it replaces the row of its key, or with `_deleted` set removes it. An operator
that must take an old row back reads the retractions of a `Rows`, and keeps no old row for that.
"""

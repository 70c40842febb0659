"""Tables of SQLite and PostgreSQL."""

from .sink import SqlSink

__all__ = ["SqlSink"]

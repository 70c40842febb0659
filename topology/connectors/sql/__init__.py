"""The sink for SQLite and PostgreSQL tables."""

from .sink import SqlSink

__all__ = ["SqlSink"]

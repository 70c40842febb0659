"""The spout for PostgreSQL's changes. psycopg is imported only when one is built."""

from .spout import PostgresChangesSpout

__all__ = ["PostgresChangesSpout"]

"""Reads a table's definition, and checks that the server can send all of its changes."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from .server import SetupError, quoted

_TREE = """
WITH RECURSIVE tree AS (
  SELECT oid, relkind FROM pg_class WHERE oid = %(oid)s
  UNION ALL
  SELECT c.oid, c.relkind FROM tree JOIN pg_inherits ON inhparent = tree.oid AND tree.relkind = 'p'
  JOIN pg_class c ON c.oid = inhrelid)
SELECT oid, nspname, relname, c.relkind, relpersistence, relreplident, relfilenode
FROM tree JOIN pg_class c USING (oid)
JOIN (SELECT oid AS relnamespace, nspname FROM pg_namespace) n USING (relnamespace)
ORDER BY oid <> %(oid)s, oid"""
_COLUMNS = """
SELECT attname, atttypid, atttypmod, attnum || '/' || xmin FROM pg_attribute
WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum"""
_KEY = """
SELECT attname, indimmediate
FROM pg_index, unnest(indkey[0:indnkeyatts - 1]) WITH ORDINALITY k(n, at)
JOIN pg_attribute ON attnum = n WHERE indrelid = %s AND indisprimary AND attrelid = indrelid
ORDER BY at"""
_PUBLICATION_VERSION = """
SELECT p.xmin::text, r.xmin::text FROM pg_publication p
LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = %s WHERE pubname = %s"""
_PUBLICATION = """
SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate, to_jsonb(t) FROM pg_publication p
LEFT JOIN pg_publication_tables t ON t.pubname = p.pubname AND schemaname = %s AND tablename = %s
WHERE p.pubname = %s"""
_RESTART = "and then restart the server"


class TableColumn(NamedTuple):
    type: int
    modifier: int
    version: str  # changes with any ALTER of the column, which may have rewritten its values


class CatalogTable(NamedTuple):
    oid: int
    schema: str
    name: str
    kind: str
    persistence: str
    identity: str
    file: int

    @property
    def sql(self) -> str:
        return quoted(self.schema, self.name)


class Definition(NamedTuple):
    """A table, with its partitions at any depth. Generated columns are not in the log, nor here."""

    table: CatalogTable
    partitions: list[CatalogTable]
    columns: dict[str, TableColumn]
    key: tuple[str, ...]

    @property
    def source(self) -> str:
        """What to select from. The rows of a table that inherits from this one are not its own."""
        return self.table.sql if self.table.kind == "p" else f"ONLY {self.table.sql}"


def describe(connection: Any, table: str) -> Definition:
    from psycopg import errors

    if connection.info.server_version < 130000:
        raise SetupError("Reading PostgreSQL's changes needs version 13 or newer.")
    try:
        (oid,) = connection.execute("SELECT to_regclass(%s)::oid", [table]).fetchone()
    except errors.InsufficientPrivilege:
        schema = table.rpartition(".")[0]
        raise SetupError(
            f"This user may not use the schema {schema}. Run: GRANT USAGE ON SCHEMA {schema} TO "
            f"{_user(connection)};"
        ) from None
    except (errors.InvalidName, errors.SyntaxError):
        oid = None
    if not (tree := connection.execute(_TREE, {"oid": oid or 0}).fetchall()):
        raise SetupError(
            f"The database has no table {table!r}. Name it as in SQL, like 'shop.orders' or "
            "'\"Orders\"'."
        )
    relation, *partitions = [CatalogTable(*row) for row in tree]
    if relation.kind not in "rp":
        raise SetupError(f"{relation.sql} is no table, so the log has no changes to it.")
    columns = {name: TableColumn(*rest) for name, *rest in connection.execute(_COLUMNS, [oid])}
    key = dict(connection.execute(_KEY, [oid]).fetchall())
    if not key or not all(key.values()) or not key.keys() <= columns.keys():
        raise SetupError(
            f"{relation.sql} needs a primary key that is neither deferrable nor generated. Run: "
            f"ALTER TABLE {relation.sql} ADD PRIMARY KEY (...);"
        )
    for one in (relation, *partitions):
        if one.persistence != "p" or one.kind not in "rp":
            raise SetupError(f"{one.sql} is not in the log. Run: ALTER TABLE {one.sql} SET LOGGED;")
        if one.identity not in "df":
            raise SetupError(
                f"The log does not name the rows of {one.sql} by their primary key. Run: ALTER "
                f"TABLE {one.sql} REPLICA IDENTITY DEFAULT;"
            )
    return Definition(relation, partitions, columns, tuple(key))


def fingerprint(
    connection: Any, definition: Definition, fields: Sequence[str], publication: str
) -> str:
    """Returns a hash of all that can change the rows with no trace in the log, or hide changes."""
    oid = definition.table.oid
    parts = [
        oid,
        [(field, *definition.columns.get(field, ())) for field in sorted(fields)],
        definition.key,
        [(partition.oid, partition.file) for partition in definition.partitions],
        connection.execute(_PUBLICATION_VERSION, [oid, publication]).fetchall(),
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def was_rewritten(connection: Any, definition: Definition) -> bool:
    """Whether a table has new files since the snapshot began, which makes it look empty there."""
    query = "SELECT coalesce(pg_relation_filenode(%s::oid), 0)"
    relations = (definition.table, *definition.partitions)
    return any(connection.execute(query, [one.oid]).fetchone()[0] != one.file for one in relations)


def size_of(connection: Any, definition: Definition) -> int:
    oids = [one.oid for one in (definition.table, *definition.partitions)]
    query = "SELECT sum(pg_relation_size(one)) FROM unnest(%s::oid[]) one"
    return int(connection.execute(query, [oids]).fetchone()[0] or 0)


def check_settings(connection: Any) -> None:
    query = """SELECT pg_is_in_recovery(), current_setting('wal_level'),
        current_setting('max_wal_senders')::int, current_setting('max_replication_slots')::int"""
    is_standby, level, senders, slots = connection.execute(query).fetchone()
    if is_standby:
        raise SetupError("The server is a standby. Give the spout the URL of the primary.")
    cures = ["wal_level = logical"] * (level != "logical")
    cures += ["max_wal_senders = 10"] * (not senders) + ["max_replication_slots = 10"] * (slots < 2)
    if cures:
        statements = " ".join(f"ALTER SYSTEM SET {cure};" for cure in cures)
        raise SetupError(f"The server cannot send its changes. Run: {statements} {_RESTART}.")


def check_rights(connection: Any, definition: Definition, fields: Sequence[str]) -> None:
    table, user = definition.table, _user(connection)
    query = """SELECT bool_and(has_column_privilege(%(oid)s::oid, field, 'SELECT')),
        row_security_active(%(oid)s::oid) FROM unnest(%(fields)s::text[]) field"""
    given = {"oid": table.oid, "fields": list(fields)}
    may_read, is_filtered = connection.execute(query, given).fetchone()
    if not may_read:
        raise SetupError(
            f"This user may not read {table.sql}. Run: GRANT SELECT ON {table.sql} TO {user};"
        )
    if is_filtered:
        raise SetupError(
            f"Row security would hide rows of {table.sql} from the snapshot. Run: ALTER ROLE "
            f"{user} BYPASSRLS;"
        )


def publish(connection: Any, definition: Definition, fields: Sequence[str], name: str) -> None:
    """Creates the publication if it is missing, and checks that it hides no change."""
    from psycopg import errors

    table, publication = definition.table, quoted(name)
    options = "publish = 'insert, update, delete, truncate', publish_via_partition_root = true"
    create = f"CREATE PUBLICATION {publication} FOR TABLE {definition.source} WITH ({options});"
    while not (
        found := connection.execute(_PUBLICATION, [table.schema, table.name, name]).fetchone()
    ):
        try:
            connection.execute(create)
        except errors.InsufficientPrivilege:
            raise SetupError(
                f"This user may not create a publication. As the table's owner, run: {create}"
            ) from None
        except (errors.DuplicateObject, errors.UniqueViolation):
            pass  # another spout of this table was quicker
    is_complete, entry = found
    if not is_complete or (entry is None and table.kind == "p"):
        cure = f"SET ({options})"
    elif entry is None:
        cure = f"ADD TABLE {definition.source}"
    elif entry.get("rowfilter") or not set(fields) <= set(entry.get("attnames") or fields):
        cure = f"SET TABLE {definition.source}"
    else:
        return
    raise SetupError(
        f"The publication {name!r} leaves out changes to {table.sql}. Give the spout another "
        f"publication=, or run: ALTER PUBLICATION {publication} {cure};"
    )


def _user(connection: Any) -> str:
    return quoted(connection.info.user)

"""Parses a query with sqlglot, and builds the errors that point at a place in it."""

import logging
from typing import Any

import sqlglot
from sqlglot import exp, generator, parser, tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import TokenType

from ..core.errors import TopologyError

Node = Any  # one of sqlglot's

MAX_LENGTH = 100_000
_SPECIAL = ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM")
_CLAUSES = {
    "sample": "TABLESAMPLE",
    "laterals": "LATERAL",
    "pivots": "PIVOT",
    "except_": "EXCLUDE",
    "by_name": "BY NAME",
    "on": "DISTINCT ON",
}


class RainbandSql(Dialect):
    """Leaves each function's name and arguments as they are written, for DataFusion to judge."""

    NULL_ORDERING = "nulls_are_last"
    TYPED_DIVISION = True
    NORMALIZE_FUNCTIONS = "lower"

    class Tokenizer(tokens.Tokenizer):
        KEYWORDS = {word: t for word, t in tokens.Tokenizer.KEYWORDS.items() if word != "SESSION"}

    class Parser(parser.Parser):
        FUNCTIONS = {}
        FUNCTION_PARSERS = {name: parser.Parser.FUNCTION_PARSERS[name] for name in _SPECIAL}

    class Generator(generator.Generator):
        def version_sql(self, expression: exp.Version) -> str:
            return super().version_sql(expression).replace("TIMESTAMP", "SYSTEM_TIME", 1)


class Refused(Exception):
    """Part of a query is wrong, or cannot stream. `node` is that part."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(reason)
        self.node = node

    def placed(self, query: str) -> str:
        """Returns the reason, with the line of the query and a mark under the place."""
        node = self.node
        while node is not None:
            if spans := [n.meta for n in node.walk() if "start" in n.meta]:
                start, end = min(s["start"] for s in spans), max(s["end"] for s in spans)
                return _pointing(str(self), query, start, end + 1)
            node = node.parent
        return str(self)


def parse(query: str) -> Node:
    if not isinstance(query, str):
        raise TopologyError(f"A query is text, not {query!r}.")
    if len(query) > MAX_LENGTH:
        raise TopologyError(f"A query has at most {MAX_LENGTH:,} characters.")
    logger = logging.getLogger("sqlglot")
    logger.disabled, was_disabled = True, logger.disabled  # it warns of what we then refuse
    try:
        found = [one for one in sqlglot.parse(query, dialect=RainbandSql) if one is not None]
    except sqlglot.ParseError as error:
        first = error.errors[0] if error.errors else {}
        if not first.get("line"):
            raise TopologyError(f"The query cannot be read: {error}") from None
        end = sum(map(len, query.splitlines(keepends=True)[: first["line"] - 1])) + first["col"]
        reason = f"The query cannot be read at {first['highlight']!r}. Check its syntax."
        raise TopologyError(_pointing(reason, query, end - len(first["highlight"]), end)) from None
    except sqlglot.TokenError:
        raise TopologyError("The query has a quote or a comment that is never closed.") from None
    finally:
        logger.disabled = was_disabled
    found = [one for one in found if not isinstance(one, exp.Semicolon)]
    if len(found) != 1 or not isinstance(found[0], exp.Query):
        raise TopologyError("Give one SELECT. To write its result somewhere, use into() on that.")
    return found[0]


def words(query: str) -> list[str]:
    """Returns a query's tokens, which neither its layout nor its comments change."""
    found = RainbandSql().tokenize(query)
    return [query[t.start : t.end + 1] for t in found if t.token_type is not TokenType.SEMICOLON]


def shown(node: Node) -> str:
    text: str = node.sql(dialect=RainbandSql, comments=False, unsupported_level="ignore")
    return text


def only(node: Node, *known: str) -> None:
    """Refuses a node that has any other part, since to ignore that would change the answer."""
    for name, part in node.args.items():
        if part and name not in known:
            first = part[0] if isinstance(part, list) else part
            word = _CLAUSES.get(name, name.rstrip("_").replace("_", " ").upper())
            place = first if isinstance(first, exp.Expr) else node
            raise Refused(place, f"{word} is not supported here.")


def is_named(identifier: Node, name: str) -> bool:
    """Whether an identifier means a name. Case counts only in quotes."""
    written: str = identifier.name
    return written == name or (
        not identifier.args.get("quoted") and written.lower() == name.lower()
    )


def function_name(node: Node) -> str | None:
    return str(node.name).lower() if isinstance(node, exp.Anonymous) else None


def _pointing(reason: str, query: str, start: int, end: int) -> str:
    begin, number = query.rfind("\n", 0, start) + 1, query.count("\n", 0, start) + 1
    line = query[begin:].partition("\n")[0].rstrip().replace("\t", " ")
    left = max(len(line) - len(line.lstrip()), start - begin - 60)
    line, start, end = line[left : left + 120], start - begin - left, end - begin - left
    mark = " " * start + "^" * max(min(end, len(line)) - start, 1)
    return f"{reason}\nLine {number} of the query:\n    {line}\n    {mark}"

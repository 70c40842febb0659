"""Plans a whole query, and adds it to a topology."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from sqlglot import exp
from xxhash import xxh3_128_hexdigest

from ..arrow.types import annotation_of
from ..core.errors import TopologyError
from ..core.sizing import Tasks
from ..fluent.adding import several_steps
from ..fluent.facts import Facts, renamed, with_facts
from ..operators.base import Operator
from ..operators.layouts import QueryMeaning
from ..operators.tables.top import RANK
from . import syntax
from .binding.calls import python_functions
from .lowering.needs import meaning_of, needed_columns
from .lowering.steps import Steps
from .planning import selects
from .planning.context import Context, Untimely, spare
from .planning.windowing import SIGNATURES
from .relations import Identified, Scan

KEY = "_key"


class NeedsEventTime(TopologyError):
    """A query cannot run unless the field `field` of its table `table` is the event time."""

    table: str
    field: str


class Query:
    """A query's plan. `fields` are those of its result, and `listed` those that it asks for.

    With `sorts`, it may end in an ORDER BY that has no LIMIT, for its reader to apply. `order` has
    the fields to sort by, and whether the least comes first. None comes last.
    """

    def __init__(
        self,
        text: str,
        streams: Mapping[str, Any],
        functions: Iterable[Callable[..., Any]] = (),
        *,
        sorts: bool = False,
    ) -> None:
        self._text, context = text, Context(streams, python_functions(functions))
        with _placing(text):
            self._node = node = syntax.parse(text)
            (relation, outputs), order, rank = selects.plan(node, {}, context)
            if order and not sorts:
                raise syntax.Refused(
                    node.args["order"],
                    "A stream has no last row, so it cannot be sorted. For a table of the first "
                    "rows, add LIMIT.",
                )
        taken: set[str] = set()
        self._outputs = {spare(name, taken): column for name, column in outputs}
        self.listed = tuple(self._outputs)
        if rank and relation.key:
            order = ((rank, True),)
        fields = {column: name for name, column in self._outputs.items()}
        for column, _ in order:
            if column not in fields:
                fields[column] = spare(RANK if rank else "_order", taken)
                self._outputs[fields[column]] = column
        self.order = [(fields[column], rises) for column, rises in order]
        if not fields.keys() >= set(relation.key or ()):
            relation = Identified((relation,), "", context.name(KEY))
            self._outputs[spare(KEY, taken)] = relation.column
        self._relation, self.fields = relation, tuple(self._outputs)
        self._needs = needed_columns(relation, self._outputs.values())

    def add(self, name: str | None, tasks: Tasks | None) -> Any:
        """Adds the query's steps to the topology of its streams. Returns the result."""
        scans = [relation for relation in self._needs if isinstance(relation, Scan)]
        topology, relation = scans[0].stream._topology, self._relation
        listed = ", ".join(map(syntax.shown, self._node.selects))
        with _placing(self._text), several_steps(scans[0].stream, "sql", name) as chosen:
            steps = Steps(topology, chosen, tasks, self._needs)
            added = steps.result(relation, self._outputs, f"SELECT {listed}")
        meaning = self._meaning(chosen, scans)
        for step in topology._helpers[chosen]:
            topology._steps[step] = replace(topology._steps[step], named=name is not None)
            if isinstance(operator := topology._code[step].component, Operator):
                operator.layout = {**operator.layout, "query": tuple(meaning)}
        types = renamed(relation.types, self._outputs)
        known = {field: annotation_of(kind) for field, kind in types.items() if kind is not None}
        return with_facts(added, lambda: Facts(known, renamed(relation.times, self._outputs)))

    def _meaning(self, name: str, scans: list[Scan]) -> QueryMeaning:
        inputs = [
            (one.stream._topology._spouts_behind(one.stream), list(map(str, one.types.values())))
            for one in scans
        ]
        inputs += [(list(one.fields.values()), sorted(one.times)) for one in scans]
        written, meant = [syntax.words(self._text), inputs], meaning_of(self._relation, self._needs)
        digests = (xxh3_128_hexdigest(ascii(one).encode()) for one in (written, meant))
        return QueryMeaning(name, " ".join(self._text.split()), *digests)


def tables_in(text: str) -> tuple[list[str], set[str] | None]:
    """Returns the names of the tables that a query reads, and in lower case those of its columns.

    The columns are None if it has a `*`, other than that of `count(*)`.
    """
    node = syntax.parse(text)
    tables = [table.this for table in node.find_all(exp.Table, bfs=False)]
    names = [
        one.expressions[0] if syntax.function_name(one) in SIGNATURES and one.expressions else one
        for one in tables
    ]
    own = {cte.alias.lower() for cte in node.find_all(exp.CTE)}
    given = (
        one.name for one in names if isinstance(one, exp.Identifier | exp.Column | exp.Literal)
    )
    stars = (star for star in node.find_all(exp.Star) if not isinstance(star.parent, exp.Anonymous))
    columns = {identifier.name.lower() for identifier in node.find_all(exp.Identifier)}
    found = [name for name in dict.fromkeys(given) if name.lower() not in own]
    return found, None if any(stars) else columns


@contextlib.contextmanager
def _placing(text: str) -> Iterator[None]:
    """Turns a refusal into a `TopologyError` that points at its place in the query."""
    try:
        yield
    except syntax.Refused as refused:
        if not isinstance(refused, Untimely) or refused.source is None:
            raise TopologyError(refused.placed(text)) from None
        error = NeedsEventTime(refused.placed(text))
        error.table, error.field = refused.source
        raise error from None
    except RecursionError:
        raise TopologyError("The query is nested too deeply. Divide it with WITH.") from None

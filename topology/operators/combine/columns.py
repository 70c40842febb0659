"""Describes the first half of an aggregate, for a step that computes it on columns."""

from rainband.topology.components.columnar import Combination

from .. import agg
from ..base import Grouped
from ..folds import Accumulators

_KINDS = {
    agg.Count: "count",
    agg.Sum: "sum",
    agg.Mean: "mean",
    agg.Min: "min",
    agg.Max: "max",
    agg.CountDistinct: "distinct",
    agg.SumDistinct: "distinct",
}


def combination_of(whole: Grouped) -> Combination | None:
    """Returns None unless the operator can merge partial results, and Arrow can compute them."""
    panes = whole.merged_panes()
    if panes is None or whole.make_merger or not isinstance(whole.fold, Accumulators):
        return None
    aggregates = []
    for one in whole.fold.aggregates.values():
        if type(one) not in _KINDS or one._condition:
            return None
        aggregates.append((_KINDS[type(one)], one.fields[0] if one.fields else None))
    return Combination(tuple(whole.keys), tuple(aggregates), *panes)

"""The right answers to the everyday jobs, worked out in plain Python from an `orders.Input`.

An answer has a count and an integer for each country.
"""

import bisect
from collections import defaultdict, deque

from workloads.orders import FRAME, STEP

TOP = 10
RANK_ERROR = 0.01


class Between:
    """Equals any number from `low` to `high`, for an answer that a sketch may give."""

    def __init__(self, low, high):
        self.low, self.high = low, high

    def __eq__(self, number):
        return self.low <= number <= self.high


def long_frame(count):
    """The milliseconds of a frame that grows with the input: a hundredth of its time."""
    return count * STEP // 100


def _groups(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def _summary(pairs, fold=sum):
    return {str(country): [len(values), fold(values)] for country, values in _groups(pairs).items()}


def _median_bounds(ordered):
    last = len(ordered) - 1
    return ordered[int(last * (0.5 - RANK_ERROR))], ordered[last - int(last * (0.5 - RANK_ERROR))]


def lookup(made):
    countries = {customer: country for customer, _, country in made.side}
    return _summary((countries.get(customer), amount) for _, customer, amount in made.rows)


def asof(made):
    rates = _groups((currency, (at, rate)) for currency, at, rate in made.side)
    for versions in rates.values():
        versions.sort()

    def rate(currency, at):
        return rates[currency][bisect.bisect_left(rates[currency], (at + 1,)) - 1][1]

    return _summary(
        (country, amount * rate(currency, at)) for _, at, currency, country, amount in made.rows
    )


def distinct(made):
    return _summary({row[0]: row[2:] for row in made.rows}.values())


def _cards(made):
    """Each card's payments in order of time."""
    cards = _groups((card, (at, country, amount)) for _, at, card, country, amount in made.rows)
    return map(sorted, cards.values())


def rolling(made):
    def means():
        for payments in _cards(made):
            frame = deque(maxlen=FRAME)
            for _, country, amount in payments:
                frame.append(amount)
                yield country, sum(frame) // len(frame)

    return _summary(means())


def _long_frames(made):
    """Yields each payment's country, and the sorted amounts of its card's long frame."""
    span = long_frame(len(made.rows))
    for payments in _cards(made):
        ordered, oldest = [], 0
        for at, country, amount in payments:
            while payments[oldest][0] < at - span:
                del ordered[bisect.bisect_left(ordered, payments[oldest][2])]
                oldest += 1
            bisect.insort(ordered, amount)
            yield country, ordered


def rolling_max(made):
    return _summary((country, ordered[-1]) for country, ordered in _long_frames(made))


def rolling_quantile(made):
    bounds = ((country, _median_bounds(ordered)) for country, ordered in _long_frames(made))
    return _summary(bounds, lambda pairs: Between(*map(sum, zip(*pairs, strict=True))))


def _live(made):
    """The country and amount of each order that is left."""
    return [row[3:] for row in {row[0]: row for row in made.rows}.values() if not row[2]]


def table(made):
    return _summary(_live(made))


def table_top(made):
    groups = _groups(_live(made)).items()
    return _summary((country, n) for country, amounts in groups for n in sorted(amounts)[-TOP:])


def table_max(made):
    return _summary(_live(made), max)


def table_quantile(made):
    return _summary(_live(made), lambda amounts: Between(*_median_bounds(sorted(amounts))))


# A job's name begins with that of its input.
ANSWERS = {
    answer.__name__.replace("_", "-"): answer
    for answer in (
        *(lookup, asof, distinct),
        *(rolling, rolling_max, rolling_quantile),
        *(table, table_top, table_max, table_quantile),
    )
}

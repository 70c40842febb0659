"""Nexmark's 23 queries, each in the words of Rainband, Flink and DuckDB, and their tables.

They are written from the descriptions at github.com/nexmark/nexmark. There q10 writes files, and
here it only works out their folders. q6 keeps each seller's last ten sales with `row_number()`.
"""

import re
from datetime import datetime
from typing import NamedTuple

LAG = 4
SIDE_ROWS = 10_000
TABLES = {
    "person": {
        "id": int,
        "name": str,
        "email_address": str,
        "credit_card": str,
        "city": str,
        "state": str,
        "date_time": datetime,
        "extra": str,
    },
    "auction": {
        "id": int,
        "item_name": str,
        "description": str,
        "initial_bid": int,
        "reserve": int,
        "date_time": datetime,
        "expires": datetime,
        "seller": int,
        "category": int,
        "extra": str,
    },
    "bid": {
        "auction": int,
        "bidder": int,
        "price": int,
        "channel": str,
        "url": str,
        "date_time": datetime,
        "extra": str,
    },
}


class Query(NamedTuple):
    """`checked` are the columns that a run adds up, and `key` those by which rows are replaced."""

    text: str
    checked: tuple[str, ...]
    key: tuple[str, ...] = ()


def count_char(text: str, letter: str) -> int:
    return text.count(letter)


def fields_of(query, table):
    """Returns the fields of a table that a query names, and its time."""
    words = {*re.findall(r"\w+", query.text), "date_time"}
    return {name: kind for name, kind in TABLES[table].items() if name in words}


def tables_of(query):
    return [
        name
        for name in TABLES
        if re.search(rf"(FROM |JOIN |(tumble|hop|session)\(|TABLE ){name}\b", query.text)
    ]


class Rainband:
    time, expires = "date_time", "expires"
    side = "side FOR SYSTEM_TIME AS OF now() AS s"
    last_moment = "window_end"
    in_window = "b.date_time >= m.ended - INTERVAL '10' SECOND AND b.date_time < m.ended"
    window = "window_start, window_end"

    def tumble(self, table, time="date_time"):
        return f"tumble({table}, {time}, INTERVAL '10' SECOND)"

    def by_clock(self):
        return self.tumble("bid", "now()")

    def hop(self):
        return "hop(bid, date_time, INTERVAL '2' SECOND, INTERVAL '10' SECOND)"

    def session(self):
        return "session(bid, date_time, INTERVAL '10' SECOND)"

    def formatted(self, form):
        return f"to_char(date_time, '{form}')"

    def part(self, number):
        return f"split_part(url, '/', {number})"

    def group(self, pattern):
        return f"regexp_match(url, '{pattern}')[2]"


class DuckDB(Rainband):
    side = "side AS s"

    def tumble(self, table, time="date_time"):
        start = "time_bucket(INTERVAL 10 SECOND, date_time)"
        ends = f"{start} AS window_start, {start} + INTERVAL 10 SECOND AS window_end"
        return f"(SELECT *, {ends} FROM {table})"

    def by_clock(self):
        return "(SELECT *, 0 AS window_start, 0 AS window_end FROM bid)"

    def hop(self):
        start = "time_bucket(INTERVAL 2 SECOND, date_time) - to_seconds(2 * n)"
        ends = f"{start} AS window_start, {start} + INTERVAL 10 SECOND AS window_end"
        return f"(SELECT *, {ends} FROM bid, range(5) AS numbers(n))"

    def session(self):
        return """(
            SELECT bidder, min(date_time) OVER own AS window_start,
                max(date_time) OVER own + INTERVAL 10 SECOND AS window_end
            FROM (
                SELECT *, sum(begins) OVER (PARTITION BY bidder ORDER BY date_time) AS number
                FROM (
                    SELECT bidder, date_time, coalesce(date_time - lag(date_time) OVER (
                        PARTITION BY bidder ORDER BY date_time) >= INTERVAL 10 SECOND, true
                    )::INT AS begins FROM bid))
            WINDOW own AS (PARTITION BY bidder, number))"""

    def formatted(self, form):
        return f"strftime(date_time, '{form}')"

    def group(self, pattern):
        found = f"regexp_extract(url, '{pattern}', 2)"
        return f"CASE WHEN regexp_matches(url, '{pattern}') THEN {found} END"


class Flink(Rainband):
    """Its files have milliseconds in `date_time`, so its tables compute `ts` and `expires_ts`."""

    time, expires = "ts", "expires_ts"
    side = "side FOR SYSTEM_TIME AS OF b.clock AS s"
    last_moment = "window_time"  # which makes q7 an interval join, with bounded state
    in_window = "b.ts > m.ended - INTERVAL '10' SECOND AND b.ts <= m.ended"
    window = "window_start, window_end, window_time"

    def tumble(self, table, time="ts"):
        return f"TABLE(TUMBLE(TABLE {table}, DESCRIPTOR({time}), INTERVAL '10' SECOND))"

    def by_clock(self):
        return self.tumble("bid", "clock")

    def hop(self):
        return "TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))"

    def session(self):
        return "TABLE(SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(ts), INTERVAL '10' SECOND))"

    def formatted(self, form):
        java = {"%Y-%m-%d": "yyyy-MM-dd", "%H:%M": "HH:mm"}[form]
        return f"DATE_FORMAT(ts, '{java}')"

    def part(self, number):
        return f"SPLIT_INDEX(url, '/', {number - 1})"

    def group(self, pattern):
        return f"REGEXP_EXTRACT(url, '{pattern}', 2)"


def _by_price(aggregate, name):
    ranks = ["price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"]
    parts = [f"{aggregate} FILTER (WHERE {rank}) AS {name}_{n}" for n, rank in enumerate(ranks, 1)]
    return ", ".join([f"{aggregate} AS {name}", *parts])


def queries(d):
    """Returns each query by its name, in the dialect `d`."""
    t, day = d.time, d.formatted("%Y-%m-%d")
    hour, channel_id = f"extract(HOUR FROM {t})", d.group("(&|^)channel_id=([^&]*)")
    in_time = f"JOIN bid AS b ON a.id = b.auction AND b.{t} BETWEEN a.{t} AND a.{d.expires}"
    statistics = ", ".join(
        [
            _by_price("count(*)", "bids"),
            _by_price("count(DISTINCT bidder)", "bidders"),
            _by_price("count(DISTINCT auction)", "auctions"),
        ]
    )
    counts = "bids_1", "bidders", "bidders_2", "auctions", "auctions_3"
    found = [
        Query(f"SELECT auction, bidder, price, {t}, extra FROM bid", ("auction", "price")),
        Query(
            f"SELECT auction, bidder, 0.908e0 * price AS euros, {t}, extra FROM bid",
            ("auction", "euros"),
        ),
        Query("SELECT auction, price FROM bid WHERE mod(auction, 123) = 0", ("auction", "price")),
        Query(
            """SELECT p.name, p.city, p.state, a.id
            FROM auction AS a JOIN person AS p ON a.seller = p.id
            WHERE a.category = 10 AND p.state IN ('or', 'id', 'ca')""",
            ("id", "name"),
        ),
        Query(
            f"""SELECT category, avg(CAST(winning AS DOUBLE)) AS usual FROM (
                SELECT a.category, max(b.price) AS winning FROM auction AS a {in_time}
                GROUP BY a.id, a.category
            ) AS sold GROUP BY category""",
            ("usual",),
            ("category",),
        ),
        Query(
            f"""WITH counted AS (
                SELECT auction, count(*) AS num, window_start, window_end FROM {d.hop()}
                GROUP BY auction, window_start, window_end
            )
            SELECT c.auction, c.num FROM counted AS c JOIN (
                SELECT max(num) AS most, window_start, window_end FROM counted
                GROUP BY window_start, window_end
            ) AS m ON c.window_start = m.window_start AND c.window_end = m.window_end
                AND c.num >= m.most""",
            ("auction", "num"),
        ),
        Query(
            f"""SELECT seller, avg(CAST(winning AS DOUBLE)) AS usual FROM (
                SELECT *, row_number() OVER (PARTITION BY seller ORDER BY closed DESC, id DESC) AS n
                FROM (
                    SELECT a.id, a.seller, a.{d.expires} AS closed, max(b.price) AS winning
                    FROM auction AS a {in_time} GROUP BY a.id, a.seller, a.{d.expires}
                ) AS sold
            ) AS ranked WHERE n <= 10 GROUP BY seller""",
            ("usual",),
            ("seller",),
        ),
        Query(
            f"""SELECT b.auction, b.price, b.bidder, b.{t}, b.extra FROM bid AS b JOIN (
                SELECT max(price) AS most, {d.last_moment} AS ended FROM {d.tumble("bid")}
                GROUP BY {d.window}
            ) AS m ON b.price = m.most AND {d.in_window}""",
            ("auction", "price"),
        ),
        Query(
            f"""SELECT p.id, p.name, p.window_start FROM (
                SELECT id, name, window_start, window_end FROM {d.tumble("person")}
                GROUP BY id, name, window_start, window_end
            ) AS p JOIN (
                SELECT seller, window_start, window_end FROM {d.tumble("auction")}
                GROUP BY seller, window_start, window_end
            ) AS a ON p.id = a.seller AND p.window_start = a.window_start
                AND p.window_end = a.window_end""",
            ("id", "name"),
        ),
        Query(
            f"""SELECT id, item_name, description, initial_bid, reserve, opened, closed, seller,
                category, extra, bidder, price, bid_time, bid_extra
            FROM (
                SELECT a.id, a.item_name, a.description, a.initial_bid, a.reserve, a.{t} AS opened,
                    a.{d.expires} AS closed, a.seller, a.category, a.extra, b.bidder, b.price,
                    b.{t} AS bid_time, b.extra AS bid_extra,
                    row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.{t}) AS n
                FROM auction AS a {in_time}
            ) AS ranked WHERE n <= 1""",
            ("seller", "price"),
            ("id",),
        ),
        Query(
            f"""SELECT auction, bidder, price, {t}, extra, {day} AS dt,
                {d.formatted("%H:%M")} AS hm FROM bid""",
            ("price", "dt"),
        ),
        Query(
            f"""SELECT bidder, count(*) AS bids, window_start, window_end FROM {d.session()}
            GROUP BY bidder, window_start, window_end""",
            ("bidder", "bids"),
        ),
        Query(
            f"""SELECT bidder, count(*) AS bids, window_start, window_end FROM {d.by_clock()}
            GROUP BY bidder, window_start, window_end""",
            ("bids",),
        ),
        Query(
            f"""SELECT b.auction, b.bidder, b.price, b.{t}, s.label
            FROM bid AS b JOIN {d.side} ON mod(b.auction, {SIDE_ROWS}) = s.code""",
            ("price", "label"),
        ),
        Query(
            f"""SELECT auction, bidder, 0.908e0 * price AS euros, CASE
                    WHEN {hour} BETWEEN 8 AND 18 THEN 'dayTime'
                    WHEN {hour} <= 6 OR {hour} >= 20 THEN 'nightTime' ELSE 'otherTime'
                END AS kind, {t}, extra, count_char(extra, 'c') AS letters
            FROM bid WHERE 0.908e0 * price > 1000000 AND 0.908e0 * price < 50000000""",
            ("auction", "letters"),
        ),
        Query(f"SELECT {day} AS dt, {statistics} FROM bid GROUP BY {day}", counts, ("dt",)),
        Query(
            f"""SELECT channel, {day} AS dt, max({d.formatted("%H:%M")}) AS hm, {statistics}
            FROM bid GROUP BY channel, {day}""",
            counts,
            ("channel", "dt"),
        ),
        Query(
            f"""SELECT auction, {day} AS dt, {_by_price("count(*)", "bids")}, min(price) AS lowest,
                max(price) AS highest, avg(price) AS usual, sum(price) AS total
            FROM bid GROUP BY auction, {day}""",
            ("bids_2", "lowest", "total"),
            ("auction", "dt"),
        ),
        Query(
            f"""SELECT auction, bidder, price, channel, url, {t}, extra FROM (
                SELECT *, row_number() OVER (PARTITION BY bidder, auction ORDER BY {t} DESC) AS n
                FROM bid
            ) AS ranked WHERE n <= 1""",
            ("auction", "bidder"),
            ("bidder", "auction"),
        ),
        Query(
            f"""SELECT auction, bidder, price, channel, url, {t}, extra, n FROM (
                SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC) AS n FROM bid
            ) AS ranked WHERE n <= 10""",
            ("price", "n"),
            ("auction", "n"),
        ),
        Query(
            f"""SELECT b.auction, b.bidder, b.price, b.channel, b.url, b.{t} AS bid_time, b.extra,
                a.item_name, a.description, a.initial_bid, a.reserve, a.{t} AS opened,
                a.{d.expires} AS closed, a.seller, a.category, a.extra AS auction_extra
            FROM bid AS b JOIN auction AS a ON b.auction = a.id WHERE a.category = 10""",
            ("price", "seller"),
        ),
        Query(
            f"""SELECT auction, bidder, price, channel, CASE lower(channel)
                    WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2'
                    WHEN 'baidu' THEN '3' ELSE {channel_id}
                END AS channel_id
            FROM bid WHERE lower(channel) IN ('apple', 'google', 'facebook', 'baidu')
                OR {channel_id} IS NOT NULL""",
            ("price", "channel_id"),
        ),
        Query(
            f"""SELECT auction, bidder, price, channel, {d.part(4)} AS dir1, {d.part(5)} AS dir2,
                {d.part(6)} AS dir3 FROM bid""",
            ("price", "dir2"),
        ),
    ]
    return {f"q{number}": query for number, query in enumerate(found)}

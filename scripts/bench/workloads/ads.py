"""The input of Yahoo's streaming benchmark, and the right answer to it."""

import contextlib
import json
import random
import uuid
from collections import Counter
from pathlib import Path

START = 1_767_225_600_000  # 2026-01-01, in milliseconds
PER_SECOND = 10_000
WINDOW = 10  # seconds
FILES = ["ads-0.jsonl", "ads-1.jsonl"]
AD_TYPES = ["banner", "modal", "sponsored-search", "mail", "mobile"]
EVENT_TYPES = ["view", "click", "purchase"]


def _ids(rng, count):
    return [str(uuid.UUID(int=rng.getrandbits(128), version=4)) for _ in range(count)]


def _campaigns(rng):
    return {ad: campaign for campaign in _ids(rng, 100) for ad in _ids(rng, 10)}


CAMPAIGNS = _campaigns(random.Random(0))


def write(folder, count):
    """Deals `count` events in turn to two files of JSON Lines, so each is in time order."""
    rng = random.Random(1)
    users, pages, ads = _ids(rng, 100_000), _ids(rng, 10_000), list(CAMPAIGNS)
    Path(folder).mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(Path(folder, name).open("w")) for name in FILES]
        for n in range(count):
            files[n % len(files)].write(
                f'{{"user_id": "{rng.choice(users)}", "page_id": "{rng.choice(pages)}", '
                f'"ad_id": "{rng.choice(ads)}", "ad_type": "{rng.choice(AD_TYPES)}", '
                f'"event_type": "{rng.choice(EVENT_TYPES)}", '
                f'"event_time": "{START + n * 1000 // PER_SECOND}", "ip_address": "192.0.2.1"}}\n'
            )


def expected(folder):
    """Views by campaign and by the start of their window, in seconds since the epoch."""
    views = Counter()
    for name in FILES:
        with Path(folder, name).open() as file:
            for event in map(json.loads, file):
                if event["event_type"] == "view":
                    start = int(event["event_time"]) // (WINDOW * 1000) * WINDOW
                    views[f"{CAMPAIGNS[event['ad_id']]} {start}"] += 1
    return dict(views)

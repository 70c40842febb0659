"""Storm's "reach": how many people a URL was shown to, worked out for each call.

python reach.py [URL...], or `rainband run reach.py --ui` and then /drpc/reach/<URL>.
"""

import random
import sys

from rainband.actors import start
from rainband.topology import Topology
from rainband.topology.storm import DrpcReply, DrpcSpout, RequestBolt


def posters(url):
    """Made-up data, where a real program would ask a database."""
    return random.Random(url).sample(range(10_000), 40) if url.startswith("example.") else []


def followers(user):
    return random.Random(user).sample(range(50_000), 20 + user % 200)


class CountDistinct(RequestBolt):
    """Each task has its own share of the followers, so their counts add up."""

    outputs = ["request", "count"]

    def process(self, tup):
        self.requests.setdefault(tup.request, set()).add(tup.follower)

    def finish_request(self, request):
        self.emit([request, len(self.requests.get(request, ()))])


class Add(RequestBolt):
    outputs = ["request", "reach"]

    def process(self, tup):
        self.requests[tup.request] = self.requests.get(tup.request, 0) + tup.count

    def finish_request(self, request):
        if request in self.requests:
            self.emit([request, self.requests[request]])


topology = Topology("reach")
seen_by = (
    topology.spout("calls", DrpcSpout("reach"))
    .flat_map(
        lambda t: [(t.request, user) for user in posters(t.args)], outputs=["request", "user"]
    )
    .flat_map(
        lambda t: [(t.request, follower) for follower in followers(t.user)],
        outputs=["request", "follower"],
        tasks=2,
    )
)
counts = topology.bolt("distinct", CountDistinct(), inputs=seen_by.by("follower"), tasks=2)
topology.bolt("add", Add(), inputs=counts.by("request")).into(DrpcReply(), name="reply")

if __name__ == "__main__":
    with start(topology) as handle:
        for url in sys.argv[1:] or ["example.com/a", "example.org/b", "nobody-posted-this"]:
            print(f"{url}: {handle.call('reach', url)}")

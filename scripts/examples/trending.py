"""Every minute, the three most used words of the last five, in a made-up feed."""

from rainband.actors import run
from rainband.topology import ListSpout, Sliding, Topology, Tumbling, agg

TOPICS = ["rain", "wind", "hail"]
POSTS = [(f"More {TOPICS[second // 300]} today", second) for second in range(900)]
DULL = {"more", "today"}

topology = Topology("trending")
posts = topology.spout("posts", ListSpout(POSTS, fields=["text", "at"]), event_time="at")
counts = (
    posts.flat_map(lambda post: post.text.lower().split(), outputs="word", tasks=2)
    .filter(lambda tup: tup.word not in DULL)
    .by("word")
    .window(Sliding(300, every=60))
    .aggregate(n=agg.count())
)
# A window's result has the time of its last moment, so one minute here gets one window's words.
trending = counts.window(Tumbling(60)).aggregate(words=agg.top("word", 3, by="n"))

if __name__ == "__main__":
    print(topology.describe())
    for minute in run(topology, collect=[trending])[trending]:
        print(f"{minute.window_end:%H:%M}", *(f"{word} ({n})" for word, n in minute.words))

"""The streamparse bolts of a word count. By default they anchor, ack, and ask for no task ids."""

from streamparse import Bolt


class Split(Bolt):
    def process(self, tup):
        for word in tup.values[0].lower().split():
            self.emit([word])


class Count(Bolt):
    def initialize(self, conf, context):
        self.counts = {}

    def process(self, tup):
        if tup.stream == "report":
            while self.counts:
                self.emit(self.counts.popitem())
        else:
            word = tup.values[0]
            self.counts[word] = self.counts.get(word, 0) + 1

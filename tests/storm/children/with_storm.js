// Components on Storm's own client, whose path is the first argument.
const storm = require(process.argv[2]);

class Sentences extends storm.Spout {
  left = ["the cow jumped", "over the moon", "naïve 🐄"];
  unacked = 0;

  activate(done) { done(); }
  deactivate(done) { done(); }
  ack(id, done) { this.unacked--; done(); }

  nextTuple(done) {
    if (this.left.length) {
      this.unacked++;
      this.emit({ tuple: [this.left.pop()], id: this.left.length }, () => done());
    } else if (this.unacked) {
      done();
    } else {
      process.exit(0);
    }
  }
}

// It answers later, and short sentences first.
class Split extends storm.BasicBolt {
  process(tup, done) {
    const words = tup.values[0].split(" ");
    let unsent = words.length;
    setTimeout(() => {
      for (const word of words) {
        this.emit({ tuple: [word], anchorTupleId: tup.id }, () => --unsent || done());
      }
    }, 3 * tup.values[0].length);
  }
}

// It cuts an emoji in two, and sends the half in every kind of message.
class Halves extends storm.Spout {
  half = "cow 🐄".slice(0, -1);

  activate(done) { done(); }
  deactivate(done) { done(); }
  ack(id, done) { process.exit(id === this.half ? 0 : 1); }

  nextTuple(done) {
    if (this.sent) return done();
    this.sent = true;
    this.log(this.half);
    this.sendMsgToParent({ command: "error", msg: this.half });
    this.sendMsgToParent({ command: "metrics", name: this.half, params: { [this.half]: 1 } });
    this.emit({ tuple: [this.half], id: this.half }, () => done());
  }
}

new { Sentences, Split, Halves }[process.argv[3]]().run();

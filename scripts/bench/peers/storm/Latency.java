import java.util.Arrays;
import java.util.Map;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Values;

/**
 * Latency SETTINGS RATE SECONDS: the time from when a sentence was due to its ack.
 *
 * <p>The spout runs flat out for the JIT's sake, lets that drain, and then keeps to its schedule,
 * of which the first seconds are not measured. At rate 0, a sentence is due when asked for.
 */
public final class Latency extends BaseRichSpout {
    static final String[] SENTENCES = {
        "the cow jumped over the moon",
        "an apple a day keeps the doctor away",
        "four score and seven years ago",
        "snow white and the seven dwarfs",
        "i am at two with nature",
    };
    static final long NEVER = Long.MAX_VALUE;

    private final double rate, seconds;
    private SpoutOutputCollector out;
    private long origin, rush, settle;
    // In nanoseconds since `origin`.
    private long rushUntil = NEVER, start = NEVER, from = NEVER, until, lastAck;
    private long sent, acked, scheduled, expected;
    private long[] latencies;
    private int measured;

    Latency(double rate, double seconds) {
        this.rate = rate;
        this.seconds = seconds;
    }

    public static void main(String[] args) {
        double rate = Double.parseDouble(args[1]), seconds = Double.parseDouble(args[2]);
        Cluster.run(args[0], (topology, settings) -> {
            topology.setSpout("lines", new Latency(rate, seconds));
            Bolts.add(topology, 1, 1);
        });
    }

    private static long nanos(Object seconds) {
        return (long) (((Number) seconds).doubleValue() * 1e9);
    }

    private long now() {
        return System.nanoTime() - origin;
    }

    @Override
    public void open(Map<String, Object> conf, TopologyContext task, SpoutOutputCollector out) {
        this.out = out;
        rush = nanos(conf.get("bench.warm.up.secs"));
        settle = nanos(conf.get("bench.settle.secs"));
        latencies = new long[(int) ((rate > 0 ? rate : 1e5) * seconds) + 2];
        origin = System.nanoTime();
    }

    @Override
    public void nextTuple() {
        long now = now();
        if (now < rushUntil) {
            emit(now);
        } else if (start != NEVER) {
            long due = rate > 0 ? start + (long) (scheduled * 1e9 / rate) : now;
            if (due >= until) {
                finish();
            } else if (due <= now) {
                scheduled++;
                expected += isMeasured(due);
                emit(due);
            }
        } else if (acked == sent) {
            start = now;
            from = start + settle;
            until = from + nanos(seconds);
        }
    }

    /** 1 or 0. A branch, taken for the first time, would make the JIT discard its callers' code. */
    private int isMeasured(long due) {
        return (int) ((from - 1 - due) >>> 63);
    }

    private void emit(long due) {
        out.emit(new Values(SENTENCES[(int) (sent++ % SENTENCES.length)]), due);
    }

    @Override
    public void ack(Object id) {
        lastAck = now();
        if (acked++ == 0) { // not sooner, since the bolts may still be starting
            rushUntil = lastAck + rush;
        }
        if (measured == latencies.length) {
            latencies = Arrays.copyOf(latencies, 2 * measured);
        }
        latencies[measured] = lastAck - (Long) id;
        measured += isMeasured((Long) id);
    }

    private void finish() {
        if (acked < sent || Cluster.result.isDone()) {
            return;
        }
        Arrays.sort(latencies, 0, measured);
        Cluster.result.complete(Map.of(
            "p50", latencies[measured / 2] / 1e9,
            "p99", latencies[(int) (measured * 0.99)] / 1e9,
            "acked", measured,
            "expected", expected,
            "rate", measured * 1e9 / (Math.max(lastAck, until) - from)));
    }

    @Override
    public void fail(Object id) {
        Cluster.result.completeExceptionally(new IllegalStateException("A sentence failed"));
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer streams) {
        streams.declare(new Fields("line"));
    }
}

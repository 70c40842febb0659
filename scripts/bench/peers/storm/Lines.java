import java.io.BufferedReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Values;

/**
 * Reads a file round and round to warm the JVM up, and then once against the clock. After each
 * pass it sends a tuple on the stream "report", for bolts whose counts are in another process.
 */
final class Lines extends BaseRichSpout {
    private enum Step { READ, DRAIN, REPORT, DONE }

    private final String path;
    private SpoutOutputCollector out;
    private BufferedReader file;
    private Step step = Step.READ;
    private boolean warm;
    private long sent, acked, warmUntil;
    private double warmUp, began, ended;

    Lines(String path) {
        this.path = path;
    }

    @Override
    public void open(Map<String, Object> conf, TopologyContext task, SpoutOutputCollector out) {
        this.out = out;
        warmUp = ((Number) conf.get("bench.warm.up.secs")).doubleValue();
    }

    @Override
    public void nextTuple() {
        if (step == Step.READ) {
            try {
                read();
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        } else if (step == Step.DRAIN && acked == sent) {
            ended = Report.now();
            step = Step.REPORT;
            out.emit("report", new Values(), ++sent);
        } else if (step == Step.REPORT && acked == sent) {
            Map<String, Long> counts = Bolts.takeCounts();
            if (warm) {
                Cluster.result.complete(Map.of("began", began, "ended", ended, "counts", counts));
            }
            step = warm ? Step.DONE : Step.READ;
            warm = true;
        }
    }

    private void read() throws IOException {
        if (file == null) {
            began = Report.now();
            file = Files.newBufferedReader(Path.of(path));
        }
        String line = file.readLine();
        if (line != null) {
            out.emit(new Values(line), ++sent);
        }
        boolean warmed = !warm && warmUntil != 0 && System.currentTimeMillis() > warmUntil;
        if (line == null || warmed) {
            file.close();
            file = null;
            step = warm || warmed || sent == 0 ? Step.DRAIN : Step.READ;
        }
    }

    @Override
    public void ack(Object id) {
        if (acked++ == 0) { // not sooner, since the bolts may still be starting
            warmUntil = System.currentTimeMillis() + (long) (warmUp * 1000);
        }
    }

    @Override
    public void fail(Object id) {
        Cluster.result.completeExceptionally(new IllegalStateException("Line " + id + " failed"));
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer streams) {
        streams.declare(new Fields("line"));
        streams.declareStream("report", new Fields());
    }
}

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** The Java bolts of a word count. Every word is anchored and acked. */
final class Bolts {
    private static final List<Map<String, long[]>> tallies = new CopyOnWriteArrayList<>();

    static void add(TopologyBuilder topology, int splits, int counts) {
        topology.setBolt("split", new Split(), splits).shuffleGrouping("lines");
        topology.setBolt("count", new Count(), counts).fieldsGrouping("split", new Fields("word"));
    }

    /** Returns the counts and clears them. Safe only while every tuple has been acked. */
    static Map<String, Long> takeCounts() {
        Map<String, Long> counts = new HashMap<>();
        for (Map<String, long[]> tally : tallies) {
            tally.forEach((word, count) -> counts.put(word, count[0]));
            tally.clear();
        }
        return counts;
    }

    static final class Split extends BaseRichBolt {
        private OutputCollector out;

        @Override
        public void prepare(Map<String, Object> conf, TopologyContext task, OutputCollector out) {
            this.out = out;
        }

        @Override
        public void execute(Tuple line) {
            Words.each(line.getString(0), word -> out.emit(line, new Values(word)));
            out.ack(line);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer streams) {
            streams.declare(new Fields("word"));
        }
    }

    static class Count extends BaseRichBolt {
        private final Map<String, long[]> tally = new HashMap<>();
        private OutputCollector out;

        @Override
        public void prepare(Map<String, Object> conf, TopologyContext task, OutputCollector out) {
            this.out = out;
            tallies.add(tally);
        }

        long amount(Tuple word) {
            return 1;
        }

        @Override
        public void execute(Tuple word) {
            tally.computeIfAbsent(word.getString(0), key -> new long[1])[0] += amount(word);
            out.ack(word);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer streams) {}
    }

    /** Gathers the totals of bolts that count in another process. */
    static final class Gather extends Count {
        @Override
        long amount(Tuple total) {
            return ((Number) total.getValue(1)).longValue();
        }
    }
}

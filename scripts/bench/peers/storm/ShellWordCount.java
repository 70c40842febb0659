import java.util.Map;
import org.apache.storm.task.ShellBolt;
import org.apache.storm.topology.IRichBolt;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.tuple.Fields;

/** ShellWordCount SETTINGS FILE PYTHON FOLDER SERIALIZER: the bolts are those of bolts.py. */
public final class ShellWordCount {
    public static void main(String[] args) {
        Cluster.run(args[0], (topology, settings) -> {
            int splits = (int) settings.get("bench.splits");
            int counts = (int) settings.get("bench.counts");
            topology.setSpout("lines", new Lines(args[1]));
            topology.setBolt("split", new Python(args, "Split", "word"), splits)
                .shuffleGrouping("lines");
            topology.setBolt("count", new Python(args, "Count", "word", "count"), counts)
                .fieldsGrouping("split", new Fields("word"))
                .allGrouping("lines", "report");
            topology.setBolt("gather", new Bolts.Gather()).globalGrouping("count");
        });
    }

    static final class Python extends ShellBolt implements IRichBolt {
        private final String[] fields;

        Python(String[] args, String name, String... fields) {
            super(args[2], "-m", "streamparse.run", "bolts." + name, "--serializer", args[4]);
            this.fields = fields;
            setEnv(Map.of("PYTHONPATH", args[3]));
            changeChildCWD(false);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer streams) {
            streams.declare(new Fields(fields));
        }

        @Override
        public Map<String, Object> getComponentConfiguration() {
            return null;
        }
    }
}

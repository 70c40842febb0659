/** WordCount SETTINGS FILE: all in Java. */
public final class WordCount {
    public static void main(String[] args) {
        Cluster.run(args[0], (topology, settings) -> {
            int splits = (int) settings.get("bench.splits");
            int counts = (int) settings.get("bench.counts");
            topology.setSpout("lines", new Lines(args[1]));
            Bolts.add(topology, splits, counts);
        });
    }
}

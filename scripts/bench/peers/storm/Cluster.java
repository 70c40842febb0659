import java.io.File;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.BiConsumer;
import net.minidev.json.JSONValue;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.shade.org.apache.zookeeper.server.NIOServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.topology.TopologyBuilder;

/** Runs a topology in this JVM until its spout gives a result. */
final class Cluster {
    static final CompletableFuture<Map<String, ?>> result = new CompletableFuture<>();

    @SuppressWarnings("unchecked")
    static void run(String json, BiConsumer<TopologyBuilder, Map<String, Object>> build) {
        Report.of(() -> {
            Map<String, Object> settings = (Map<String, Object>) JSONValue.parse(json);
            TopologyBuilder topology = new TopologyBuilder();
            build.accept(topology, settings);
            Map<String, Object> daemons = new HashMap<>();
            daemons.put(Config.STORM_ZOOKEEPER_SERVERS, List.of("127.0.0.1"));
            daemons.put(Config.STORM_ZOOKEEPER_PORT, startZooKeeper());
            daemons.put(Config.STORM_LOCAL_HOSTNAME, "127.0.0.1");
            new LocalCluster.Builder()
                .withDaemonConf(daemons)
                .withSupervisors(1)
                .withPortsPerSupervisor(1)
                .build()
                .submitTopology("bench", settings, topology.createTopology());
            return result.get(30, TimeUnit.MINUTES);
        });
    }

    /** The one that LocalCluster would start listens on every interface. */
    private static int startZooKeeper() throws Exception {
        File folder = new File("zookeeper");
        NIOServerCnxnFactory listener = new NIOServerCnxnFactory();
        listener.configure(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        listener.startup(new ZooKeeperServer(folder, folder, 2000));
        return listener.getLocalPort();
    }
}

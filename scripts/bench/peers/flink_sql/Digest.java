import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.binary.BinaryStringData;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;

/** Counts the rows and adds up some columns, of text its length. It folds a table by its key. */
final class Digest implements DynamicTableSink, Sink<RowData> {
    // The tasks run in this JVM, so they can report through its statics.
    static double began, ended, firstCpu, lastCpu, total;
    static long rows;

    private final RowData.FieldGetter[] checked, key;

    Digest(RowType type, String checked, String key) {
        this.checked = getters(type, checked);
        this.key = getters(type, key);
    }

    static void reset() {
        began = total = rows = 0;
    }

    private static RowData.FieldGetter[] getters(RowType type, String names) {
        return Arrays.stream(names.split(",")).filter(name -> !name.isEmpty())
            .map(type::getFieldIndex).map(at -> RowData.createFieldGetter(type.getTypeAt(at), at))
            .toArray(RowData.FieldGetter[]::new);
    }

    private static double cpu() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
    }

    public ChangelogMode getChangelogMode(ChangelogMode requested) {
        return key.length == 0 ? requested : ChangelogMode.upsert();
    }

    public SinkRuntimeProvider getSinkRuntimeProvider(DynamicTableSink.Context context) {
        return SinkV2Provider.of(this);
    }

    public DynamicTableSink copy() {
        return this;
    }

    public String asSummaryString() {
        return "digest";
    }

    public SinkWriter<RowData> createWriter(WriterInitContext context) {
        synchronized (Digest.class) {
            if (began == 0) {
                began = Report.now();
                firstCpu = cpu();
            }
        }
        return new Writer();
    }

    private final class Writer implements SinkWriter<RowData> {
        private final Map<List<Object>, Double> kept = new HashMap<>();
        private long count;
        private double sum;

        public void write(RowData row, SinkWriter.Context context) {
            boolean adds = row.getRowKind() == RowKind.INSERT || row.getRowKind() == RowKind.UPDATE_AFTER;
            if (key.length == 0) {
                count += adds ? 1 : -1;
                sum += adds ? value(row) : -value(row);
                return;
            }
            List<Object> parts = new ArrayList<>(key.length);
            for (var getter : key) {
                Object part = getter.getFieldOrNull(row);
                parts.add(part instanceof StringData ? part.toString() : part);
            }
            if (adds) {
                kept.put(parts, value(row));
            } else {
                kept.remove(parts);
            }
        }

        private double value(RowData row) {
            double found = 0;
            for (var getter : checked) {
                Object part = getter.getFieldOrNull(row);
                found += part instanceof BinaryStringData text ? text.numChars() : ((Number) part).doubleValue();
            }
            return found;
        }

        public void flush(boolean isOver) {
            if (isOver) {
                synchronized (Digest.class) {
                    ended = Report.now();
                    lastCpu = cpu();
                    rows += count + kept.size();
                    total += sum + kept.values().stream().mapToDouble(Double::doubleValue).sum();
                }
            }
        }

        public void close() {}
    }
}

import java.util.Collection;
import java.util.List;
import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.connector.source.LookupTableSource;
import org.apache.flink.table.connector.source.lookup.LookupFunctionProvider;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.LookupFunction;
import org.apache.flink.table.types.logical.RowType;

/** The connector "own": a Digest as a sink, and as a source the side table, held in memory. */
public final class Connectors implements DynamicTableSinkFactory, DynamicTableSourceFactory {
    static final int SIDE_ROWS = 10_000;

    public String factoryIdentifier() {
        return "own";
    }

    public Set<ConfigOption<?>> requiredOptions() {
        return Set.of();
    }

    public Set<ConfigOption<?>> optionalOptions() {
        return Set.of();
    }

    public DynamicTableSink createDynamicTableSink(Context context) {
        var options = context.getCatalogTable().getOptions();
        var type = (RowType) context.getPhysicalRowDataType().getLogicalType();
        return new Digest(type, options.get("checked"), options.get("key"));
    }

    public DynamicTableSource createDynamicTableSource(Context context) {
        return new Side();
    }

    static final class Side implements LookupTableSource {
        public LookupRuntimeProvider getLookupRuntimeProvider(LookupContext context) {
            return LookupFunctionProvider.of(new Labels());
        }

        public DynamicTableSource copy() {
            return this;
        }

        public String asSummaryString() {
            return "side";
        }
    }

    public static final class Labels extends LookupFunction {
        private transient RowData[] rows;

        @Override
        public void open(FunctionContext context) {
            rows = new RowData[SIDE_ROWS];
            for (int code = 0; code < SIDE_ROWS; code++) {
                rows[code] = GenericRowData.of((long) code, StringData.fromString("" + code));
            }
        }

        @Override
        public Collection<RowData> lookup(RowData key) {
            return List.of(rows[(int) key.getLong(0)]);
        }
    }
}

import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.DoubleAccumulator;
import java.util.concurrent.atomic.LongAdder;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** KeyedCounts KEYS UPDATES KEY=VALUE...: every key once, and then updates of random ones. */
public final class KeyedCounts {
    static final int VALUE = 100;
    static final byte[] NOISE = new byte[1 << 16];

    // The tasks run in this JVM, so they can report through its statics.
    static final DoubleAccumulator began = new DoubleAccumulator(Math::min, Double.MAX_VALUE);
    static final DoubleAccumulator ended = new DoubleAccumulator(Math::max, 0);
    static final LongAdder created = new LongAdder();
    static final LongAdder counted = new LongAdder();

    public static void main(String[] args) {
        Report.of(() -> {
            long keys = Long.parseLong(args[0]);
            long updates = Long.parseLong(args[1]);
            new Random(0).nextBytes(NOISE);
            Configuration settings = new Configuration();
            for (String setting : Arrays.copyOfRange(args, 2, args.length)) {
                settings.setString(setting.split("=")[0], setting.split("=")[1]);
            }
            settings.setString("execution.checkpointing.dir", Path.of("saved").toUri().toString());
            settings.setString("io.tmp.dirs", Path.of("").toAbsolutePath().toString());
            var job = StreamExecutionEnvironment.createLocalEnvironment(settings);
            job.fromSequence(0, keys + updates - 1).setParallelism(1)
                .map(n -> n < keys ? n : new SplittableRandom(n).nextLong(keys), Types.LONG)
                .setParallelism(1)
                .keyBy(key -> key, Types.LONG)
                .transform("count", Types.LONG, new Count())
                .sinkTo(new DiscardingSink<>());
            job.execute();
            var counts = Map.of("keys", created.sum(), "count", counted.sum());
            return Map.of("began", began.get(), "ended", ended.get(), "counts", counts);
        });
    }

    /** An operator, because a function is not told when its input ends. */
    static final class Count extends AbstractStreamOperator<Long>
            implements OneInputStreamOperator<Long, Long>, BoundedOneInput {
        private transient ValueState<byte[]> state;
        private long keys;
        private long count;

        @Override
        public void open() throws Exception {
            state = getPartitionedState(new ValueStateDescriptor<>(
                "count", PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO));
        }

        @Override
        public void processElement(StreamRecord<Long> key) throws Exception {
            byte[] value = state.value();
            if (value == null) {
                int at = (int) (key.getValue() % 65_000);
                value = Arrays.copyOfRange(NOISE, at, at + VALUE);
                value[0] = 0;
                keys++;
            } else if (count == keys) {
                began.accumulate(Report.now());
            }
            value[0]++;
            count++;
            state.update(value);
        }

        @Override
        public void endInput() {
            ended.accumulate(Report.now());
            created.add(keys);
            counted.add(count);
        }
    }
}

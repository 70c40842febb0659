import java.io.BufferedReader;
import java.io.BufferedWriter;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.DoubleAccumulator;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.legacy.SinkFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.types.LongValue;
import org.apache.flink.util.Collector;

/** WordCount FILE KEY=VALUE...: lines, words, keyBy, and a count in keyed state. */
public final class WordCount {
    static final int WARM_UP_LINES = 200_000;
    static final int WARM_UPS = 2;

    // The tasks run in this JVM, so they can report through its statics.
    static final DoubleAccumulator began = new DoubleAccumulator(Math::min, Double.MAX_VALUE);
    static final DoubleAccumulator ended = new DoubleAccumulator(Math::max, 0);
    static final AtomicInteger checkpoints = new AtomicInteger();
    static final Map<String, Long> counts = new ConcurrentHashMap<>();

    public static void main(String[] args) {
        Report.of(() -> {
            Configuration settings = new Configuration();
            for (String setting : Arrays.copyOfRange(args, 1, args.length)) {
                settings.setString(setting.split("=")[0], setting.split("=")[1]);
            }
            settings.setString("execution.checkpointing.dir", Path.of("saved").toUri().toString());
            settings.setString("io.tmp.dirs", Path.of("").toAbsolutePath().toString());
            int readers = Integer.parseInt(settings.getString("parallelism.default", "1"));
            Path text = Path.of(args[0]);
            Path sample = deal(text, "sample", readers, WARM_UP_LINES);
            Path whole = deal(text, "whole", readers, Long.MAX_VALUE);
            // Twice, since the end of the first job throws away code compiled without it in mind.
            for (int n = 0; n < WARM_UPS; n++) {
                count(sample, settings);
            }
            count(whole, settings);
            if (checkpoints.get() < (int) (ended.get() - began.get()) - 1) {
                throw new IllegalStateException("Only " + checkpoints + " checkpoints were taken");
            }
            return Map.of("began", began.get(), "ended", ended.get(), "counts", counts);
        });
    }

    /** Flink gives a text file to one reader, so each reader gets a file of its own. */
    static Path deal(Path text, String name, int readers, long limit) throws IOException {
        Path folder = Files.createDirectory(Path.of(name));
        List<BufferedWriter> parts = new ArrayList<>();
        for (int n = 0; n < readers; n++) {
            parts.add(Files.newBufferedWriter(folder.resolve(n + ".txt")));
        }
        try (BufferedReader lines = Files.newBufferedReader(text)) {
            String line;
            for (long n = 0; n < limit && (line = lines.readLine()) != null; n++) {
                parts.get((int) (n % readers)).append(line).append('\n');
            }
        }
        for (BufferedWriter part : parts) {
            part.close();
        }
        return folder;
    }

    static void count(Path folder, Configuration settings) throws Exception {
        began.reset();
        ended.reset();
        checkpoints.set(0);
        counts.clear();
        var files = new org.apache.flink.core.fs.Path(folder.toUri());
        var lines = FileSource.forRecordStreamFormat(new TextLineInputFormat(), files).build();
        var job = StreamExecutionEnvironment.createLocalEnvironment(settings);
        job.fromSource(lines, WatermarkStrategy.noWatermarks(), "lines")
            .flatMap(new Split())
            .keyBy(word -> word, Types.STRING)
            .transform("count", Types.TUPLE(Types.STRING, Types.LONG), new Count())
            .addSink(new Collect());
        job.execute();
    }

    static final class Split implements FlatMapFunction<String, String> {
        private boolean started;

        @Override
        public void flatMap(String line, Collector<String> out) {
            if (!started) {
                started = true;
                began.accumulate(Report.now());
            }
            Words.each(line, out::collect);
        }
    }

    /** An operator, because a function is not told when its input ends. */
    static final class Count extends AbstractStreamOperator<Tuple2<String, Long>>
            implements OneInputStreamOperator<String, Tuple2<String, Long>>, BoundedOneInput {
        private final ValueStateDescriptor<LongValue> descriptor =
            new ValueStateDescriptor<>("count", LongValue.class);
        private transient ValueState<LongValue> state;

        @Override
        public void open() throws Exception {
            state = getPartitionedState(descriptor);
        }

        @Override
        public void processElement(StreamRecord<String> word) throws IOException {
            LongValue count = state.value();
            if (count == null) {
                state.update(new LongValue(1));
            } else {
                // The heap backend copies on read during a snapshot, so this needs no update().
                count.setValue(count.getValue() + 1);
            }
        }

        @Override
        public void notifyCheckpointComplete(long id) throws Exception {
            super.notifyCheckpointComplete(id);
            checkpoints.accumulateAndGet((int) id, Math::max);
        }

        @Override
        public void endInput() throws Exception {
            ended.accumulate(Report.now());
            this.<String>getKeyedStateBackend().applyToAllKeys(
                VoidNamespace.INSTANCE, VoidNamespaceSerializer.INSTANCE, descriptor,
                (word, count) ->
                    output.collect(new StreamRecord<>(Tuple2.of(word, count.value().getValue()))));
        }
    }

    static final class Collect implements SinkFunction<Tuple2<String, Long>> {
        @Override
        public void invoke(Tuple2<String, Long> total, Context context) {
            counts.put(total.f0, total.f1);
        }
    }
}

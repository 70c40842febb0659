import java.io.PrintStream;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.functions.ScalarFunction;

/**
 * Nexmark KEY=VALUE...: runs a job for each line of its input, and prints a report for each. A line
 * has the query, its checked columns, its key and the statements that declare its tables.
 */
public final class Nexmark {
    public static void main(String[] args) {
        PrintStream out = System.out;
        Report.of(() -> {
            Configuration settings = new Configuration();
            for (String setting : args) {
                settings.setString(setting.split("=")[0], setting.split("=")[1]);
            }
            settings.setString("execution.checkpointing.dir", Path.of("saved").toUri().toString());
            settings.setString("io.tmp.dirs", Path.of("").toAbsolutePath().toString());
            for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); System.gc()) {
                out.println(Report.json(run(lines.nextLine().split("\t"), settings.clone())));
                out.flush();
            }
            return Map.of();
        });
    }

    static Map<String, ?> run(String[] args, Configuration settings) throws Exception {
        TableEnvironment flink = TableEnvironment.create(settings);
        for (String table : args[3].split(";")) {
            flink.executeSql(table);
        }
        flink.executeSql("CREATE TABLE side (code BIGINT, label STRING) WITH ('connector' = 'own')");
        flink.createTemporarySystemFunction("count_char", CountChar.class);
        var digest = TableDescriptor.forConnector("own").option("checked", args[1]).option("key", args[2]);
        Digest.reset();
        flink.sqlQuery(args[0]).executeInsert(digest.build()).await();
        return Map.of(
            "began", Digest.began, "ended", Digest.ended, "cpu", Digest.lastCpu - Digest.firstCpu,
            "digest", List.of(Digest.rows, Digest.total));
    }

    public static final class CountChar extends ScalarFunction {
        public long eval(String text, String letter) {
            long count = 0;
            for (int at = text.indexOf(letter); at >= 0; at = text.indexOf(letter, at + 1)) {
                count++;
            }
            return count;
        }
    }
}

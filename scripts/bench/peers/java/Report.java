import java.io.PrintStream;
import java.time.Instant;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.Callable;

/** Runs a job and prints its result as JSON, with nothing else on standard output. */
final class Report {
    static void of(Callable<Map<String, ?>> job) {
        PrintStream out = System.out;
        System.setOut(System.err);
        int status = 1;
        try {
            out.println(json(job.call()));
            out.flush();
            status = 0;
        } catch (Throwable error) {
            error.printStackTrace();
        }
        // An orderly shutdown takes many seconds, and scratch.py clears up.
        Runtime.getRuntime().halt(status);
    }

    static double now() {
        Instant now = Instant.now();
        return now.getEpochSecond() + now.getNano() / 1e9;
    }

    static String json(Object value) {
        if (value instanceof Map<?, ?> map) {
            StringJoiner members = new StringJoiner(",", "{", "}");
            map.forEach((key, member) -> members.add(json(key) + ":" + json(member)));
            return members.toString();
        }
        if (value instanceof String text) {
            StringBuilder quoted = new StringBuilder("\"");
            for (char c : text.toCharArray()) {
                boolean plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
                quoted.append(plain ? c : String.format("\\u%04x", (int) c));
            }
            return quoted.append('"').toString();
        }
        return value.toString();
    }
}

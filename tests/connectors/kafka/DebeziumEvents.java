import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileOutputStream;
import java.io.FileReader;
import java.io.PrintStream;
import java.util.Properties;

/** Runs Debezium with the properties in one file, and writes each [key, value] to another. */
public class DebeziumEvents {
  public static void main(String[] files) throws Exception {
    Properties properties = new Properties();
    properties.load(new FileReader(files[0]));
    PrintStream out = new PrintStream(new FileOutputStream(files[1]), true, "UTF-8");
    DebeziumEngine.create(Json.class)
        .using(properties)
        .notifying(event -> out.println("[" + event.key() + "," + event.value() + "]"))
        .build()
        .run();
  }
}

import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;

/**
 * Repartitions a topic. Arguments: bootstrap servers, application id, group protocol, state
 * directory, input topic, and optionally an output topic.
 */
public final class StreamsApplication {
  private StreamsApplication() {}

  /** Runs until the process is killed. */
  public static void main(String[] args) throws InterruptedException {
    Properties properties = new Properties();
    properties.put("bootstrap.servers", args[0]);
    properties.put("application.id", args[1]);
    properties.put("state.dir", args[3]);
    properties.put("group.protocol", args[2]);
    properties.put("commit.interval.ms", "500");
    properties.put("default.key.serde", Serdes.StringSerde.class);
    properties.put("default.value.serde", Serdes.StringSerde.class);
    StreamsBuilder builder = new StreamsBuilder();
    KStream<String, String> records = builder.<String, String>stream(args[4]).repartition();
    if (args.length > 5) {
      records.to(args[5]);
    } else {
      records.foreach((key, value) -> {});
    }
    new KafkaStreams(builder.build(), properties).start();
    Thread.currentThread().join();
  }
}

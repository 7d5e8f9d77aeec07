import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.Record;

/** A Kafka Streams instance with one stateless processor. */
final class StreamsMember extends Member {
  StreamsMember(Map<String, String> settings) {
    super(settings);
  }

  @Override
  public void run() {
    Properties properties = buildProperties("application.id");
    if (settings.get("client").equals("streams-protocol")) {
      properties.put("group.protocol", "streams");
    }
    Topology topology = new Topology()
        .addSource("source", new StringDeserializer(), new StringDeserializer(), listTopics().get(0))
        .addProcessor("handler", HandlerProcessor::new, "source");
    try (KafkaStreams streams = new KafkaStreams(topology, properties)) {
      streams.start();
      sleepUnlessStopping(Integer.MAX_VALUE);
    }
  }

  private final class HandlerProcessor implements Processor<String, String, Void, Void> {
    @Override
    public void process(Record<String, String> record) {
      handler.handleRecord(record.value(), record.timestamp());
    }
  }
}

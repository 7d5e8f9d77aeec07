import java.time.Duration;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** A share consumer with implicit acknowledgement. */
final class ShareMember extends Member {
  ShareMember(Map<String, String> settings) {
    super(settings);
  }

  @Override
  public void run() {
    var deserializer = new StringDeserializer();
    try (var consumer = new KafkaShareConsumer<>(buildProperties("group.id"), deserializer, deserializer)) {
      consumer.subscribe(listTopics());
      while (!isStopping()) {
        consumer.poll(Duration.ofSeconds(1))
            .forEach(record -> handler.handleRecord(record.value(), record.timestamp()));
      }
    }
  }
}

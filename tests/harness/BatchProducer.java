import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Writes one batch to each partition, with timestamps one second apart. Arguments: bootstrap
 * servers, topic, first timestamp, and then "codec:recordCount:payloadSize" for each partition.
 */
public final class BatchProducer {
  private BatchProducer() {}

  /** Exits when every batch is acknowledged. */
  public static void main(String[] args) throws ExecutionException, InterruptedException {
    long firstTimestamp = Long.parseLong(args[2]);
    for (int partition = 0; partition < args.length - 3; partition++) {
      String[] fields = args[partition + 3].split(":");
      int recordCount = Integer.parseInt(fields[1]);
      byte[] payload = new byte[Integer.parseInt(fields[2])];
      int batchSize = recordCount * (payload.length + 100) / 10 * 11;
      Map<String, Object> config =
          Map.of(
              "bootstrap.servers", args[0],
              "compression.type", fields[0],
              "batch.size", batchSize,
              "buffer.memory", (long) batchSize,
              "linger.ms", 60_000);
      ByteArraySerializer serializer = new ByteArraySerializer();
      try (var producer = new KafkaProducer<>(config, serializer, serializer)) {
        List<Future<?>> results = new ArrayList<>();
        for (int index = 0; index < recordCount; index++) {
          long timestamp = firstTimestamp + 1000L * index;
          byte[] key = {'k', (byte) (index % 10)};
          results.add(
              producer.send(new ProducerRecord<>(args[1], partition, timestamp, key, payload)));
        }
        producer.flush();
        for (Future<?> result : results) {
          result.get();
        }
      }
    }
  }
}

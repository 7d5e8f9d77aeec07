import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** The next offset that the handlers of each group have yet to finish, by partition. */
final class HandledOffsets {
  private static final Map<String, Map<Integer, Long>> OFFSETS_BY_GROUP = new ConcurrentHashMap<>();

  private HandledOffsets() {}

  static void recordOffset(String group, ConsumerRecord<?, ?> record) {
    OFFSETS_BY_GROUP.computeIfAbsent(group, key -> new ConcurrentSkipListMap<>())
        .merge(record.partition(), record.offset() + 1, Math::max);
  }

  /** Logs {@code offsets UNIX_MILLISECONDS GROUP PARTITION=OFFSET...} for each group. */
  static void logOffsets() {
    OFFSETS_BY_GROUP.forEach((group, offsets) -> {
      long nowMs = System.currentTimeMillis();
      String pairs = offsets.entrySet().stream().map(Object::toString).collect(Collectors.joining(" "));
      System.out.println("offsets " + nowMs + " " + group + " " + pairs);
    });
  }
}

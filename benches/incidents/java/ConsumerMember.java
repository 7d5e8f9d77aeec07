import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.CloseOptions.GroupMembershipOperation;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** A poll loop on the classic or the consumer protocol, restarted after a crash. */
final class ConsumerMember extends Member {
  /** The records of the latest poll that are not handled yet. */
  private final Deque<ConsumerRecord<String, String>> pending = new ArrayDeque<>();
  private final long checkpointIntervalMs;

  ConsumerMember(Map<String, String> settings) {
    super(settings);
    checkpointIntervalMs = Long.parseLong(settings.get("checkpoint_interval_ms"));
  }

  @Override
  public void run() {
    while (!isStopping()) {
      KafkaConsumer<String, String> consumer = createConsumer();
      boolean leavesGroup;
      try {
        consumeRecords(consumer);
        leavesGroup = command.equals("stop");
      } catch (Handler.PoisonPillException exception) {
        leavesGroup = Boolean.parseBoolean(settings.get("leaves_on_crash"));
      }
      closeConsumer(consumer, leavesGroup);
      sleepUnlessStopping(Long.parseLong(settings.get("restart_delay_ms")));
    }
  }

  private KafkaConsumer<String, String> createConsumer() {
    Properties properties = buildProperties("group.id");
    properties.put("group.protocol", settings.get("client"));
    if (Boolean.parseBoolean(settings.get("read_committed"))) {
      properties.put("isolation.level", "read_committed");
    }
    if (checkpointIntervalMs > 0) {
      properties.put("enable.auto.commit", "false");
    }
    var consumer = new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer());
    if (checkpointIntervalMs > 0) {
      consumer.assign(consumer.partitionsFor(listTopics().get(0)).stream()
          .map(info -> new TopicPartition(info.topic(), info.partition()))
          .toList());
    } else {
      consumer.subscribe(listTopics());
    }
    return consumer;
  }

  private void consumeRecords(KafkaConsumer<String, String> consumer) {
    long checkpointAtMs = 0;
    while (!isStopping()) {
      String firstTopic = listTopics().get(0);
      TopicPartition firstPartition = new TopicPartition(firstTopic, 0);
      if (command.equals("pause") && consumer.assignment().contains(firstPartition)) {
        consumer.pause(List.of(firstPartition));
      } else if (command.equals("unsubscribe") && consumer.subscription().size() > 1) {
        consumer.subscribe(List.of(firstTopic));
      }
      consumer.poll(Duration.ofSeconds(1)).forEach(pending::add);
      boolean hasRecords = !pending.isEmpty();
      while (!pending.isEmpty() && !isStopping()) {
        handler.handleRecord(pending.peek().value(), pending.peek().timestamp());
        HandledOffsets.recordOffset(settings.get("group"), pending.remove());
      }
      if (checkpointIntervalMs > 0 && hasRecords && !isStopping() && System.currentTimeMillis() >= checkpointAtMs) {
        consumer.commitSync();
        checkpointAtMs = System.currentTimeMillis() + checkpointIntervalMs;
      }
    }
  }

  /** Without {@code leavesGroup}, the coordinator sees what it does after SIGKILL: a session timeout. */
  private void closeConsumer(KafkaConsumer<String, String> consumer, boolean leavesGroup) {
    // close() commits the positions, which must not include the pending records.
    while (!pending.isEmpty()) {
      ConsumerRecord<String, String> record = pending.removeLast();
      TopicPartition partition = new TopicPartition(record.topic(), record.partition());
      if (consumer.assignment().contains(partition)) {
        consumer.seek(partition, record.offset());
      }
    }
    consumer.close(CloseOptions.groupMembershipOperation(
        leavesGroup ? GroupMembershipOperation.DEFAULT : GroupMembershipOperation.REMAIN_IN_GROUP));
  }
}

import java.util.Map;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The application code of one member: it handles one record at a time, by sleeping. */
final class Handler {
  /** Thrown for a poison pill. */
  static final class PoisonPillException extends RuntimeException {
    private static final long serialVersionUID = 1;
  }

  /** A record that blocks its handler until a Unix time in milliseconds. */
  private static final Pattern BLOCKING_RECORD = Pattern.compile("blocked-until-(\\d+)");
  private static final long BACKLOG_AGE_MS = 5000;
  /** Oversleeping by up to this much is deducted from the next record's handling time. */
  private static final long MAX_OVERSLEEP_NANOS = 20_000_000;

  private final String group;
  private final double handlingMs;
  private final double slowHandlingMs;
  private final Random random;
  private final BooleanSupplier isStopping;
  private long busyUntilNanos = System.nanoTime();
  private long lastBacklogEventMs;
  private boolean hasHandledRecord;

  Handler(Map<String, String> settings, BooleanSupplier isStopping) {
    group = settings.get("group");
    handlingMs = Double.parseDouble(settings.get("handling_ms"));
    slowHandlingMs = Double.parseDouble(settings.get("slow_handling_ms"));
    random = new Random(Long.parseLong(settings.get("seed")));
    this.isStopping = isStopping;
  }

  void logEvent(String name) {
    System.out.println("event " + System.currentTimeMillis() + " " + group + " " + name);
  }

  void handleRecord(String value, long timestampMs) {
    if (!hasHandledRecord) {
      hasHandledRecord = true;
      logEvent("first_record");
    }
    if (value.contains("poison")) {
      logEvent("crash");
      throw new PoisonPillException();
    }
    if (value.contains("hang")) {
      logEvent("hang");
      while (!isStopping.getAsBoolean()) {
        LockSupport.parkNanos(1_000_000_000);
      }
    }
    Matcher blocking = BLOCKING_RECORD.matcher(value);
    if (blocking.find()) {
      long deadlineMs = Long.parseLong(blocking.group(1));
      while (System.currentTimeMillis() < deadlineMs) {
        LockSupport.parkUntil(deadlineMs);
      }
    }
    double meanMs = value.contains("expensive") ? slowHandlingMs : handlingMs;
    long durationNanos = (long) (meanMs * 1e6 * (0.5 + random.nextDouble()));
    busyUntilNanos = Math.max(busyUntilNanos, System.nanoTime() - MAX_OVERSLEEP_NANOS) + durationNanos;
    while (System.nanoTime() < busyUntilNanos) {
      LockSupport.parkNanos(busyUntilNanos - System.nanoTime());
    }
    long nowMs = System.currentTimeMillis();
    if (nowMs - timestampMs > BACKLOG_AGE_MS && nowMs - lastBacklogEventMs >= 1000) {
      lastBacklogEventMs = nowMs;
      logEvent("backlog");
    }
  }
}

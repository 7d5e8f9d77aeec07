import java.util.List;
import java.util.Map;
import java.util.Properties;

/** One instance of an application, on its own thread. */
abstract class Member implements Runnable {
  final Map<String, String> settings;
  final Handler handler;
  /** The latest command: run, pause, unsubscribe, stop or kill. */
  volatile String command = "run";

  Member(Map<String, String> settings) {
    this.settings = settings;
    handler = new Handler(settings, this::isStopping);
  }

  final boolean isStopping() {
    return command.equals("stop") || command.equals("kill");
  }

  final List<String> listTopics() {
    return List.of(settings.get("topics").split(","));
  }

  final Properties buildProperties(String groupProperty) {
    Properties properties = new Properties();
    properties.put("bootstrap.servers", settings.get("brokers"));
    properties.put(groupProperty, settings.get("group"));
    properties.put("client.id", settings.get("id"));
    return properties;
  }

  final void sleepUnlessStopping(long durationMs) {
    long deadlineMs = System.currentTimeMillis() + durationMs;
    try {
      while (!isStopping() && System.currentTimeMillis() < deadlineMs) {
        Thread.sleep(250);
      }
    } catch (InterruptedException exception) {
      throw new IllegalStateException(exception);
    }
  }
}

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;

/** Runs every Java member of the benchmark, each on its own thread. */
public final class MemberHost {
  private MemberHost() {}

  /** Executes lines of the form {@code COMMAND id=ID NAME=VALUE...} from the loopback port {@code args[0]}. */
  public static void main(String[] args) throws IOException {
    Map<String, Member> members = new HashMap<>();
    try (Socket socket = new Socket("127.0.0.1", Integer.parseInt(args[0]))) {
      var reader = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
      for (String line = reader.readLine(); line != null; line = reader.readLine()) {
        String[] words = line.split(" ");
        Map<String, String> settings = Arrays.stream(words).skip(1)
            .map(word -> word.split("=", 2))
            .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
        if (words[0].equals("start")) {
          members.put(settings.get("id"), startMember(settings));
        } else if (words[0].equals("log_offsets")) {
          HandledOffsets.logOffsets();
        } else {
          members.get(settings.get("id")).command = words[0];
        }
      }
    }
  }

  private static Member startMember(Map<String, String> settings) {
    Member member = switch (settings.get("client")) {
      case "classic", "consumer" -> new ConsumerMember(settings);
      case "share" -> new ShareMember(settings);
      case "streams", "streams-protocol" -> new StreamsMember(settings);
      default -> throw new IllegalArgumentException("unknown client " + settings.get("client"));
    };
    Thread thread = new Thread(member, settings.get("id"));
    thread.setUncaughtExceptionHandler((failedThread, exception) -> {
      member.handler.logEvent("failure");
      exception.printStackTrace();
    });
    thread.start();
    return member;
  }
}

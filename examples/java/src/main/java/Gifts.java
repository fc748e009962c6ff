import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.grpc.Status.Code;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.util.OptionalLong;
import java.util.Set;
import marchland.v1.EventServiceGrpc;
import marchland.v1.WatchEventsRequest;

/**
 * Appends each of the built-in game's gifts to a ledger, once, through restarts of either side.
 *
 * <pre>
 * mvn package
 * java -cp target/tour.jar Gifts 127.0.0.1:7400 ledger.txt
 * </pre>
 */
public final class Gifts {
  // A coordinator that is stopping cancels its streams.
  private static final Set<Code> PASSING =
      Set.of(Code.UNAVAILABLE, Code.CANCELLED, Code.DEADLINE_EXCEEDED);

  private Gifts() {}

  /** Takes a coordinator's address and the ledger. */
  public static void main(String[] args) throws IOException, InterruptedException {
    if (args.length != 2) {
      System.err.println("usage: java -cp tour.jar Gifts ADDRESS LEDGER");
      System.exit(2);
    }
    var events = EventServiceGrpc.newBlockingStub(Tour.connect(args[0]));
    try (var ledger = new RandomAccessFile(args[1], "rw")) {
      var request = WatchEventsRequest.newBuilder().addKinds("gift");
      lastOffset(ledger).ifPresent(request::setAfterOffset);
      while (true) {
        try {
          for (var responses = events.watchEvents(request.build()); responses.hasNext(); ) {
            var response = responses.next();
            for (var event : response.getEventsList()) {
              ledger.write((event.getOffset() + " " + event.getJson() + "\n").getBytes(UTF_8));
            }
            request.setAfterOffset(response.getOffset());
          }
        } catch (StatusRuntimeException error) {
          if (!PASSING.contains(error.getStatus().getCode())) {
            System.err.println(error.getMessage());
            System.exit(1);
          }
        }
        Thread.sleep(1000);
      }
    }
  }

  /** The offset is stored with what it stands for, so the two cannot disagree. */
  private static OptionalLong lastOffset(RandomAccessFile ledger) throws IOException {
    var bytes = new byte[Math.toIntExact(ledger.length())];
    ledger.readFully(bytes);
    // One character for each byte, so that a place in the text is a place in the file.
    var text = new String(bytes, ISO_8859_1);
    // A torn line is dropped.
    var whole = text.substring(0, text.lastIndexOf('\n') + 1);
    ledger.setLength(whole.length());
    return whole.lines().mapToLong(line -> Long.parseLong(line.split(" ")[0])).max();
  }
}

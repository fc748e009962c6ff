import static java.util.concurrent.TimeUnit.SECONDS;

import io.grpc.Channel;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.StatusRuntimeException;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.UUID;
import marchland.v1.ChunkPos;
import marchland.v1.GetOwnerRequest;
import marchland.v1.Location;
import marchland.v1.OwnershipServiceGrpc;
import marchland.v1.SpawnEntityRequest;
import marchland.v1.TeleportEntityRequest;
import marchland.v1.WatchRegionsRequest;
import marchland.v1.WorldServiceGrpc;

/**
 * Asks who owns a chunk, teleports a new cart to X Z, and watches its region appear.
 *
 * <pre>
 * mvn package
 * java -jar target/tour.jar 127.0.0.1:7400 20000 -20000
 * </pre>
 *
 * <p>For a secured cluster, set MARCHLAND_TLS_CA and MARCHLAND_API_KEY_FILE (a write key).
 */
public final class Tour {
  private static final int TIMEOUT_SECONDS = 30;

  private Tour() {}

  /** Takes a coordinator's address, X and Z. */
  public static void main(String[] args) throws IOException {
    if (args.length != 3) {
      System.err.println("usage: java -jar tour.jar ADDRESS X Z");
      System.exit(2);
    }
    var channel = connect(args[0]);
    try {
      tour(channel, Double.parseDouble(args[1]), Double.parseDouble(args[2]));
    } catch (StatusRuntimeException error) {
      System.err.println(error.getMessage());
      System.exit(1);
    } finally {
      channel.shutdownNow();
    }
  }

  static ManagedChannel connect(String address) throws IOException {
    var authority = System.getenv("MARCHLAND_TLS_CA");
    if (authority == null) {
      return Grpc.newChannelBuilder(address, InsecureChannelCredentials.create()).build();
    }
    var headers = new Metadata();
    var keyFile = System.getenv("MARCHLAND_API_KEY_FILE");
    if (keyFile != null) {
      var name = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
      headers.put(name, "Bearer " + Files.readString(Path.of(keyFile)).strip());
    }
    var tls = TlsChannelCredentials.newBuilder().trustManager(new File(authority)).build();
    return Grpc.newChannelBuilder(address, tls)
        .intercept(MetadataUtils.newAttachHeadersInterceptor(headers))
        .build();
  }

  private static void tour(Channel channel, double x, double z) {
    var ownership =
        OwnershipServiceGrpc.newBlockingStub(channel).withDeadlineAfter(TIMEOUT_SECONDS, SECONDS);

    var chunk = ChunkPos.newBuilder().setX(0).setZ(0);
    var owner = ownership.getOwner(GetOwnerRequest.newBuilder().setChunk(chunk).build());
    if (owner.hasRegion()) {
      System.out.printf(
          "chunk 0, 0 is in region %s on node %s%n",
          owner.getRegion().getId(), owner.getRegion().getNode());
    } else {
      System.out.println("chunk 0, 0 is cold");
    }

    // A watch is a snapshot, a mark, and then every change.
    var watch = ownership.watchRegions(WatchRegionsRequest.getDefaultInstance());
    var seen = new HashSet<Long>();
    for (var event = watch.next(); !event.hasSynced(); event = watch.next()) {
      event.getSnapshot().getRegionsList().forEach(region -> seen.add(region.getId()));
    }
    System.out.println("regions in the snapshot: " + seen.size());

    // A write that is repeated with the same request id takes effect once.
    var world =
        WorldServiceGrpc.newBlockingStub(channel).withDeadlineAfter(TIMEOUT_SECONDS, SECONDS);
    var spawn =
        SpawnEntityRequest.newBuilder()
            .setClassName("cart")
            .setLocation(Location.newBuilder().setY(64))
            .setLoadRadius(1)
            .setRequestId(UUID.randomUUID().toString());
    var teleport =
        TeleportEntityRequest.newBuilder()
            .setId(world.spawnEntity(spawn.build()).getEntity().getId())
            .setDestination(Location.newBuilder().setX(x).setY(64).setZ(z))
            .setRequestId(UUID.randomUUID().toString());
    var arrival = world.teleportEntity(teleport.build());
    var cart = arrival.getEntity();
    System.out.printf(
        "cart %s is in region %s on node %s, trace %s%n",
        cart.getId(), cart.getRegionId(), cart.getNode(), arrival.getTraceId());

    while (!seen.contains(cart.getRegionId())) {
      var event = watch.next();
      var cause = event.getChange().getCause();
      var regions = new ArrayList<>(event.getChange().getUpsertedList());
      // A watcher that falls far behind gets a new snapshot in place of changes.
      regions.addAll(event.getSnapshot().getRegionsList());
      for (var region : regions) {
        System.out.printf("%s: region %s on node %s%n", cause, region.getId(), region.getNode());
        seen.add(region.getId());
      }
    }
  }
}

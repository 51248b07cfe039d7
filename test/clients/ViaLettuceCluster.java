import io.lettuce.core.RedisURI;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.dynamic.Commands;
import io.lettuce.core.dynamic.RedisCommandFactory;
import io.lettuce.core.dynamic.annotation.Command;
import io.lettuce.core.dynamic.annotation.Key;
import java.util.List;
import java.util.stream.IntStream;

/** Runs the session of cluster_clients_test.go through Lettuce in cluster mode. */
final class ViaLettuceCluster {
  /** Lettuce routes by the argument that is marked as a key. */
  public interface Timelines extends Commands {
    @Command("TL.FOLLOW ?0 ?1")
    Long follow(@Key String key, String source);

    @Command("TWEET.POST ?0 ?1")
    String post(String author, String text);

    @Command("TL.RANGE ?0")
    List<Object> page(@Key String key);
  }

  public static void main(String[] args) {
    try (var client = RedisClusterClient.create(RedisURI.create(args[0], Integer.parseInt(args[1])));
        var connection = client.connect()) {
      var timelines = new RedisCommandFactory(connection).getCommands(Timelines.class);
      var author = args[2];
      var keys = IntStream.range(0, 100).mapToObj(i -> "home:" + author + ":" + i).toList();

      System.out.println("followed " + keys.stream().mapToLong(key -> timelines.follow(key, author)).sum());
      timelines.post(author, "hello");
      System.out.println("entries " + keys.stream().mapToInt(key -> timelines.page(key).size()).sum());
      System.out.println("masters " + connection.getPartitions().size());
    }
  }
}

import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisFuture;
import io.lettuce.core.RedisURI;
import io.lettuce.core.dynamic.Commands;
import io.lettuce.core.dynamic.RedisCommandFactory;
import io.lettuce.core.dynamic.annotation.Command;
import io.lettuce.core.pubsub.RedisPubSubAdapter;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** Runs the session of libraries_test.go through Lettuce. */
final class ViaLettuce {
  private static final String ID = Long.toUnsignedString(-1);

  /** Lettuce checks these against the server's COMMAND reply. */
  public interface Timelines extends Commands {
    @Command("TL.FOLLOW ?0 ?1")
    RedisFuture<Long> follow(String key, String source);

    @Command("TWEET.POST ?0 ?1 ID ?2")
    RedisFuture<String> post(String author, String text, String id);

    @Command("LIKE.ADD ?0 ?1")
    RedisFuture<Long> like(String id, String user);

    @Command("TL.RANGE ?0 WITHTWEETS")
    List<Object> page(String key);
  }

  public static void main(String[] args) throws Exception {
    try (var client = RedisClient.create(RedisURI.create(args[0], Integer.parseInt(args[1])));
        var connection = client.connect();
        var subscriber = client.connectPubSub()) {
      var message = new CompletableFuture<String>();
      subscriber.addListener(
          new RedisPubSubAdapter<>() {
            @Override
            public void message(String channel, String text) {
              message.complete(text);
            }
          });
      subscriber.sync().subscribe("home:1");
      var timelines = new RedisCommandFactory(connection).getCommands(Timelines.class);

      var followed = timelines.follow("home:1", "7");
      var posted = timelines.post("7", "hello", ID);
      System.out.printf("pipeline %s %s%n", followed.get(), posted.get());

      var redis = connection.async();
      redis.multi();
      timelines.like(ID, "1");
      redis.hincrby("views", "home:1", 5);
      System.out.printf("transaction %s %s%n", redis.exec().get().stream().toArray());

      var row = (List<?>) timelines.page("home:1").get(0);
      System.out.printf("page %s %s %s%n", row.get(0), row.get(6), row.get(7));
      System.out.println("message " + message.get());
    }
  }
}

import static redis.clients.jedis.util.SafeEncoder.encode;
import static redis.clients.jedis.util.SafeEncoder.encodeObject;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.JedisPubSub;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.commands.ProtocolCommand;

/** Runs the session of libraries_test.go through Jedis. */
final class ViaJedis {
  private static final String ID = Long.toUnsignedString(-1);

  public static void main(String[] args) {
    try (var client = RedisClient.create(args[0], Integer.parseInt(args[1]))) {
      var subscriber = new Subscriber();
      var listening = CompletableFuture.runAsync(() -> client.subscribe(subscriber, "home:1"));
      CompletableFuture.anyOf(subscriber.ready, listening).join();

      try (var pipeline = client.pipelined()) {
        var followed = pipeline.sendCommand(command("TL.FOLLOW"), "home:1", "7");
        var posted = pipeline.sendCommand(command("TWEET.POST"), "7", "hello", "ID", ID);
        pipeline.sync();
        System.out.printf("pipeline %s %s%n", followed.get(), encodeObject(posted.get()));
      }

      try (var transaction = client.multi()) {
        transaction.sendCommand(command("LIKE.ADD"), ID, "1");
        transaction.hincrBy("views", "home:1", 5);
        System.out.printf("transaction %s %s%n", transaction.exec().toArray());
      }

      var read = new CommandArguments(command("TL.RANGE")).key("home:1").add("WITHTWEETS");
      var page = (List<?>) encodeObject(client.executeCommand(read));
      var row = (List<?>) page.get(0);
      System.out.printf("page %s %s %s%n", row.get(0), row.get(6), row.get(7));
      listening.join();
      System.out.println("message " + subscriber.message);
    }
  }

  private static ProtocolCommand command(String name) {
    return () -> encode(name);
  }

  /** Takes one message. */
  private static final class Subscriber extends JedisPubSub {
    final CompletableFuture<Void> ready = new CompletableFuture<>();
    String message;

    @Override
    public void onSubscribe(String channel, int subscriptions) {
      ready.complete(null);
    }

    @Override
    public void onMessage(String channel, String message) {
      this.message = message;
      unsubscribe();
    }
  }
}

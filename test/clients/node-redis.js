// Runs the session of libraries_test.go through node-redis.

const { createClient } = require("redis");

const id = String(2n ** 64n - 1n);

async function main(host, port) {
  const client = await createClient({ url: `redis://${host}:${port}` }).connect();
  const subscriber = await client.duplicate().connect();
  let deliver;
  const message = new Promise((resolve) => (deliver = resolve));
  await subscriber.subscribe("home:1", deliver);

  const pipeline = client
    .multi()
    .addCommand(["TL.FOLLOW", "home:1", "7"])
    .addCommand(["TWEET.POST", "7", "hello", "ID", id]);
  console.log("pipeline", ...(await pipeline.execAsPipeline()));

  const transaction = client.multi().addCommand(["LIKE.ADD", id, "1"]).hIncrBy("views", "home:1", 5);
  console.log("transaction", ...(await transaction.exec()));

  const [row] = await client.sendCommand(["TL.RANGE", "home:1", "WITHTWEETS"]);
  console.log("page", row[0], row[6], row[7]);
  console.log("message", await message);
  await Promise.all([client.close(), subscriber.close()]);
}

main(...process.argv.slice(2));

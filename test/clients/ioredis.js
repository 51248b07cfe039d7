// Runs the session of libraries_test.go through ioredis.

const { once } = require("node:events");
const Redis = require("ioredis");

const id = 2n ** 64n - 1n;

async function replies(batch) {
  return (await batch.exec()).map(([error, reply]) => error ?? reply);
}

async function main(host, port) {
  const client = new Redis(Number(port), host);
  const subscriber = client.duplicate();
  await subscriber.subscribe("home:1");
  const message = once(subscriber, "message");

  const pipeline = client
    .pipeline()
    .call("TL.FOLLOW", "home:1", 7)
    .call("TWEET.POST", 7, "hello", "ID", id);
  console.log("pipeline", ...(await replies(pipeline)));

  const transaction = client.multi().call("LIKE.ADD", id, 1).hincrby("views", "home:1", 5);
  console.log("transaction", ...(await replies(transaction)));

  const [row] = await client.call("TL.RANGE", "home:1", "WITHTWEETS");
  console.log("page", row[0], row[6], row[7]);
  console.log("message", (await message)[1]);
  await Promise.all([client.quit(), subscriber.quit()]);
}

main(...process.argv.slice(2));

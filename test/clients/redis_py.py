"""Runs the session of libraries_test.go through redis-py."""

import sys

import redis

ID = 2**64 - 1

client = redis.Redis(host=sys.argv[1], port=int(sys.argv[2]))
subscriber = client.pubsub()
subscriber.subscribe("home:1")
events = subscriber.listen()
next(events)  # the confirmation

pipeline = client.pipeline(transaction=False)
pipeline.execute_command("TL.FOLLOW", "home:1", 7)
pipeline.execute_command("TWEET.POST", 7, "hello", "ID", ID)
followed, posted = pipeline.execute()
print("pipeline", followed, posted.decode())

transaction = client.pipeline()
transaction.execute_command("LIKE.ADD", ID, 1)
transaction.hincrby("views", "home:1", 5)
print("transaction", *transaction.execute())

[row] = client.execute_command("TL.RANGE", "home:1", "WITHTWEETS")
print("page", row[0].decode(), row[6].decode(), row[7])
print("message", next(events)["data"].decode())

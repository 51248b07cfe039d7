"""Runs the session of cluster_clients_test.go through redis-py in cluster mode."""

import sys

import redis

client = redis.RedisCluster(host=sys.argv[1], port=int(sys.argv[2]))
author = sys.argv[3]
keys = [f"home:{author}:{i}" for i in range(100)]

pipeline = client.pipeline()
for key in keys:
    pipeline.execute_command("TL.FOLLOW", key, author)
print("followed", sum(pipeline.execute()))

client.execute_command("TWEET.POST", author, "hello")
print("entries", sum(len(client.execute_command("TL.RANGE", key)) for key in keys))
print("masters", len(client.get_primaries()))

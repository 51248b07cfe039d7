#!/usr/bin/env bash
# Writes format1-replies.tar.gz with the tlcache program of commit ae0a530:
#
#   format1-replies.sh PATH/TO/tlcache
#
# User 1 has the tweets 1 to 2000. Tweet n replies to user 1000 + n % 500, unless n is a multiple of 400.
set -euo pipefail
directory=$(mktemp -d)
readonly program=$1 port=16392 directory

"$program" --listen "127.0.0.1:$port" --dir "$directory" &
until redis-cli -p "$port" PING >/dev/null 2>&1; do sleep 0.1; done
for id in {1..2000}; do
	if ((id % 400 == 0)); then
		echo "TWEET.POST 1 text ID $id"
	else
		echo "TWEET.POST 1 text ID $id REPLYTO 5000 $((1000 + id % 500))"
	fi
done | redis-cli -p "$port" >/dev/null
redis-cli -p "$port" TL.FOLLOW home:2 1 1007 >/dev/null
kill -TERM $! && wait $!

tar -C "$directory" --exclude BALLAST --exclude nats --owner 0 --group 0 -czf "$(dirname "$0")/format1-replies.tar.gz" .
rm -r "$directory"

#!/usr/bin/env bash
# Writes format1-directory.tar.gz with the tlcache program of commit ae0a530:
#
#   format1-directory.sh PATH/TO/tlcache
#
# The writes before the restart are in the checkpoint, and the others only in the log.
set -euo pipefail
directory=$(mktemp -d)
readonly program=$1 port=16391 directory

send() { redis-cli -p "$port" >/dev/null; }
start() {
	"$program" --listen "127.0.0.1:$port" --dir "$directory" --timeline-cap 2000 --id-epoch 0 --id-time-shift 16 &
	until redis-cli -p "$port" PING >/dev/null 2>&1; do sleep 0.1; done
}

start
for id in {1..1000}; do echo "TL.PUSH pushed $id 1"; done | send
for id in {1..300}; do printf 'LIKE.ADD %d %d\n' "$id" 2 "$id" 3 "$id" 4 "$id" 5; done | send
send <<END
TWEET.POST 5 one TOKEN k
TL.FOLLOW home:1 2 3 4
TL.FOLLOW home:2 4
TL.FOLLOW home:3 4
USER.DEL 2
END
sleep 1
kill -TERM $! && wait $!

start
send <<END
USER.DEL 3
LIKE.ADD 301 4
END
sleep 1
kill -KILL $!
wait $! || true
tar -C "$directory" --exclude BALLAST --exclude nats --owner 0 --group 0 -czf "$(dirname "$0")/format1-directory.tar.gz" .
rm -r "$directory"

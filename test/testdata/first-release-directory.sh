#!/bin/sh
# Generates first-release-directory.tar.gz with the tlcache program of the released commit 974ac5a.
# The archive represents users' data directories: never regenerate it with a later build.
#
#   first-release-directory.sh /path/to/that/tlcache PORT > first-release-directory.tar.gz
set -eu
tlcache=$1 port=$2
cd "$(mktemp -d)"

# Writes every kind of data, with names and ids that start with the digit $1.
serve_and_write() {
	"$tlcache" --dir data --listen "127.0.0.1:$port" 2>"$1.log" &
	until grep -qs msg=ready "$1.log"; do kill -0 $! && sleep 0.1; done
	sed "s/#/$1/g" <<-END | redis-cli -p "$port" >&2
		TL.FOLLOW home:# #1 #2 #3 #4 #5 #6 group:#
		TL.UNFOLLOW home:# #6
		TL.MUTE home:# #3
		TL.FOLLOW late:# #1 SINCEID #01
		TWEET.POST #1 draft ID #01 FLAGS 4 CREATED 1000
		TWEET.EDIT #01 edited
		TWEET.POST #2 "" ID #02 RETWEET #01
		TWEET.POST #1 reply ID #03 REPLYTO #01 #1
		TWEET.POST #9 private ID #04 TO group:#
		TWEET.POST #3 muted ID #05
		TWEET.POST #2 hidden ID #06
		TWEET.HIDE #06
		TWEET.POST #2 deleted ID #07
		TWEET.DEL #07
		TWEET.POST #4 "of a hidden user" ID #08
		USER.HIDE #4
		TWEET.POST #5 "of a deleted user" ID #09
		USER.DEL #5
		TWEET.POST #6 unfollowed ID #10
		TWEET.POST #7 once TOKEN token:#
		LIKE.ADD #01 7
		LIKE.ADD #01 8
		LIKE.REM #01 8
		TL.PUSH pushed:# #21 5 2
		TL.PUSH pushed:# #22 6
		TL.REM pushed:# #22
		HSET hash:# name value gone soon
		HINCRBY hash:# count 41
		HDEL hash:# gone
		EXPIRE hash:# 3000000000
		BF.RESERVE seen:# 0.0001 2
		BF.MADD seen:# a b c d e
		HSET dropped:# f v
		DEL dropped:#
		HINCRBY both runs 1
	END
}

serve_and_write 1
kill $! # a clean shutdown saves a checkpoint
wait $!
serve_and_write 2
kill -9 $! # these writes stay only in the log
wait $! || true
tar -C data --owner=0 --group=0 --numeric-owner -cf - . | gzip -9n

package bench

import (
	"fmt"
	"strconv"

	"tlcache/internal/ctl/rawclient"
)

// pushScript pushes an entry to each list in KEYS, and removes the oldest entry of a full
// list. ARGV holds one entry per list, or one entry for all lists.
var pushScript = `
local call = redis.call
for i = 1, #KEYS do
	if call('LPUSH', KEYS[i], ARGV[i] or ARGV[1]) > ` + strconv.Itoa(timelineCap) + ` then call('RPOP', KEYS[i]) end
end
return #KEYS`

// pageScript reads a page of a list, its tweets and the viewer's likes. A
// tweet's key is a prefix and the 8 bytes of its id.
const pageScript = `
local entries, ids, keys = redis.call('LRANGE', KEYS[1], 0, ARGV[1]), {}, {}
for i = 1, #entries do
	ids[i] = string.sub(entries[i], 1, 8)
	keys[i] = ARGV[2] .. ids[i]
end
return {entries, redis.call('MGET', unpack(keys)), redis.call('SMISMEMBER', KEYS[2], unpack(ids))}`

// A scriptSHA is the SHA-1 digest that identifies a loaded Lua script.
type scriptSHA string

func (s *server) loadScript(source string) (scriptSHA, error) {
	if err := s.conn.SendCommand("SCRIPT", "LOAD", source); err != nil {
		return "", err
	}
	sha, err := s.conn.ReadBulk()
	if err != nil {
		return "", fmt.Errorf("SCRIPT LOAD: %w", err)
	}
	return scriptSHA(sha), nil
}

// startCall starts an EVALSHA command for the script with the given number of keys.
func (s scriptSHA) startCall(b *rawclient.Batch, keys int) *rawclient.Batch {
	return b.StartCommand("EVALSHA").AddString(string(s)).AddUint(uint64(keys))
}

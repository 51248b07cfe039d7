package test

import (
	"fmt"
	"regexp"
	"testing"

	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

func forEachProtocol(t *testing.T, f func(*testing.T, *server)) {
	t.Parallel()
	for name, resp3 := range map[string]bool{"RESP2": false, "RESP3": true} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t)
			s.reconnect(resp3)
			f(t, s)
		})
	}
}

// expectText checks that the reply to request, a string or an error, matches pattern.
func (c *client) expectText(pattern, request string) {
	c.t.Helper()
	if got := fmt.Sprint(c.do(cmdf("%s", request))); !regexp.MustCompile(pattern).MatchString(got) {
		c.t.Errorf("%s gave %q, expected a match for %q", request, got, pattern)
	}
}

func TestHandshakeRepliesMatchRedis(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, s *server) {
		redis := dial(t, testenv.Redis(t), s.resp3)
		for _, request := range []command{
			cmdf("AUTH secret"), cmdf("AUTH default secret"), cmdf("AUTH alice secret"), cmdf("AUTH a b c"),
			cmdf("HELLO 3 AUTH alice secret"), cmdf("HELLO 4"), cmd("HELLO", 3, "SETNAME", "two words"),
			cmdf("CLIENT"), cmdf("CLIENT GETNAME"), cmdf("CLIENT SETNAME"), cmdf("client setname web-1"),
			cmd("CLIENT", "SETNAME", "two\nlines"), cmdf("CLIENT GETNAME"),
			cmd("CLIENT", "SETNAME", ""), cmdf("CLIENT GETNAME"),
			cmdf("CLIENT SETINFO lib-name mine"), cmd("CLIENT", "SETINFO", "lib-ver", "1 0"),
			cmdf("CLIENT NO-EVICT on"), cmdf("CLIENT NO-TOUCH OFF"),
			cmdf("CLIENT TRACKING ON OPTIN"), cmdf("CLIENT TRACKING OFF"),
			cmdf("CLIENT LIST TYPE pubsub"), cmdf("CLIENT LIST ID 999999"),
			cmdf("CLUSTER SLOTS"), cmdf("CLUSTER SHARDS"), cmdf("READONLY"),
			cmdf("CONFIG GET"), cmdf("CONFIG GET nothing"), cmdf("CONFIG GET slowlog-m*"),
			cmdf("SLOWLOG RESET"), cmdf("SLOWLOG GET 0"), cmdf("SLOWLOG GET -2"),
			cmdf("COMMAND INFO nothing"), cmdf("COMMAND DOCS nothing"), cmdf("COMMAND LIST FILTERBY PATTERN HSETN?"),
			cmdf("COMMAND GETKEYS DEL a b"), cmdf("COMMAND GETKEYS HGET a b"), cmdf("COMMAND GETKEYS HGET a"),
			cmdf("COMMAND GETKEYS PING a"), cmdf("COMMAND GETKEYS nothing a"),
		} {
			if expected, got := fmt.Sprintf("%#v", redis.do(request)), fmt.Sprintf("%#v", s.do(request)); got != expected {
				t.Errorf("%v\n got %s\nexpected %s", request, got, expected)
			}
		}

		// Compare the key positions and key specifications. SINTERCARD takes a key count as
		// BF.PROBE does.
		getKeyLayout := func(c *client, name string) string {
			entry := c.asArray(c.asArray(c.mustDo("COMMAND INFO %s", name))[0])
			spec := c.asArray(entry[8])[0]
			if !c.resp3 {
				spec = pairsToMap(c.asArray(spec))
			}
			return fmt.Sprint(len(entry), entry[3:6], spec.(model.Map)["begin_search"], spec.(model.Map)["find_keys"])
		}
		for name, redisName := range map[string]string{"HGET": "HGET", "DEL": "DEL", "BF.PROBE": "SINTERCARD"} {
			if got, expected := getKeyLayout(s.client, name), getKeyLayout(redis, redisName); got != expected {
				t.Errorf("COMMAND INFO %s\n got %s\nexpected %s", name, got, expected)
			}
		}
	})
}

func TestErrorsSuggestAlternatives(t *testing.T) {
	forEachProtocol(t, func(_ *testing.T, s *server) {
		s.expectText(`^ERR unknown command "lpush".* TL\.PUSH`, "lpush home 1")
		s.expectText(`^ERR unknown command "client\|id"$`, "client|id")
		s.expectText(`^ERR unknown subcommand .* CLIENT HELP`, "CLIENT MAINT_NOTIFICATIONS ON")
		s.expectText(`CLIENT SETNAME name`, "CLIENT HELP")
		s.expectText(`^ERR .*tlcache --help`, "CONFIG SET maxmemory 1gb")
		s.expectText(`^ERR .*--allow-flush`, "FLUSHDB")
		for _, request := range []string{"TRACKING ON", "TRACKING ON BCAST", "TRACKING ON OPTIN NOLOOP", "CACHING YES"} {
			s.expectText(`^ERR client-side caching`, "CLIENT "+request)
		}
		s.mustDo("CLIENT TRACKING ON OPTIN")
		s.expectText(`^ERR client-side caching`, "CLIENT CACHING YES")
		s.expectText(`^ERR client-side caching`, "TL.LEN home")
		s.expect(0, cmdf("TL.LEN home"))
	})
}

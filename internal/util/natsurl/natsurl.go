// Package natsurl checks the addresses of NATS servers.
package natsurl

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

var errUnescaped = errors.New("it is not scheme://[user:password@]host[:port], with punctuation in credentials percent-encoded")

// Check validates a comma-separated list of servers. The NATS client would quote a
// malformed URL in its error, including the credentials, so the errors of this
// package contain no part of the input.
func Check(list string) error {
	_, err := parseList(list)
	return err
}

// CheckCredentials is Check, and also requires a user or a token for each server
// that is not on a loopback address. It reports whether there is such a server.
// It resolves no name: only "localhost" counts as loopback.
func CheckCredentials(list string) (hasRemoteServer bool, err error) {
	servers, err := parseList(list)
	for i, u := range servers {
		if host := u.Hostname(); strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback() {
			continue
		}
		if hasRemoteServer = true; u.User.Username() == "" {
			return true, fmt.Errorf("NATS server %d is not on a loopback address, so its URL needs credentials, as in tls://user:password@host", i+1)
		}
	}
	return hasRemoteServer, err
}

func parseList(list string) (servers []*url.URL, err error) {
	for i, raw := range strings.Split(list, ",") {
		u, err := parseURL(strings.TrimSpace(raw), i == 0)
		if err == nil && i > 0 && isWebSocket(u) != isWebSocket(servers[0]) {
			err = errors.New("WebSocket and plain servers cannot be mixed")
		}
		if err != nil {
			return nil, fmt.Errorf("malformed NATS URL (server %d): %w", i+1, err)
		}
		servers = append(servers, u)
	}
	return servers, nil
}

func isWebSocket(u *url.URL) bool { return u.Scheme == "ws" || u.Scheme == "wss" }

func parseURL(raw string, first bool) (*url.URL, error) {
	if !strings.Contains(raw, "://") {
		// An unescaped comma in a password would make its first half a host name.
		if !first && strings.Contains(raw, "@") {
			return nil, errUnescaped
		}
		raw = "nats://" + raw
	}
	u, err := url.Parse(raw)
	// An unescaped slash, question mark or hash has the same effect.
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errUnescaped
	}
	if port := u.Port(); port != "" {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, errors.New("the port is not 1 to 65535")
		}
	}
	if u.Scheme != "nats" && u.Scheme != "tls" && !isWebSocket(u) {
		return nil, errors.New("the scheme is not nats, tls, ws or wss")
	}
	return u, nil
}

package httpapi

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// checkAccess rejects requests from web pages, and requests without the password.
//
// A page can reach a loopback port through its visitor's browser. The browser
// reports that in a header, unless the page has rebound its own DNS name to this
// machine, in which case Host is that name. With a password any Host is accepted,
// since the browser stores no password for that name.
func (s *Server) checkAccess(r *http.Request, isPublic bool) error {
	switch {
	case isCrossSite(r):
		return newError("FORBIDDEN", "requests from web pages are rejected")
	case s.cfg.CheckPassword == nil:
		if !isLoopbackHost(r.Host) {
			return newError("FORBIDDEN", "without a password, Host must be localhost or a loopback address")
		}
	case !isPublic:
		if password, isGiven := getPassword(r); !isGiven || !s.cfg.CheckPassword([]byte(password)) {
			return newError("NOAUTH", "send the password in an Authorization header, as Bearer or Basic")
		}
	}
	return nil
}

// isCrossSite is stricter than [http.CrossOriginProtection], which lets GET
// through. No page of this server sends an Origin.
func isCrossSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return r.Header["Origin"] != nil || site != "" && site != "none" && site != "same-origin"
}

func isLoopbackHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && address.IsLoopback()
}

func getPassword(r *http.Request) (password string, isGiven bool) {
	if _, password, ok := r.BasicAuth(); ok {
		return password, true
	}
	scheme, password, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return password, strings.EqualFold(scheme, "Bearer")
}

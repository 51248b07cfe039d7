package resp

import (
	"crypto/sha256"
	"crypto/subtle"
	"time"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/service"
)

// An unauthenticated client may send only small requests, and is disconnected after a timeout.
const (
	unauthenticatedRequestBytes = 16 << 10 // fits a HELLO with the longest password
	authenticationTimeout       = 30 * time.Second
)

const (
	defaultUser = "default"

	errNoAuth    = service.Error("NOAUTH Authentication required.")
	errWrongPass = service.Error("WRONGPASS invalid username-password pair or user is disabled.")
)

// CheckPassword reports whether password is accepted. Its running time does not depend on the
// contents or the length of the right password.
func (h *Handler) CheckPassword(password []byte) bool {
	actual, expected := sha256.Sum256(password), sha256.Sum256([]byte(h.Password))
	return h.Password == "" || subtle.ConstantTimeCompare(actual[:], expected[:]) == 1
}

func (s *Session) isAuthenticated() bool { return s.authTimer == nil }

// requireAuthentication makes the client unauthenticated, if the server has a password.
func (s *Session) requireAuthentication() {
	if s.Password != "" && s.authTimer == nil {
		s.authTimer = time.AfterFunc(authenticationTimeout, s.conn.Close)
		s.conn.LimitRequestBytes(unauthenticatedRequestBytes)
	}
}

// markAuthenticated undoes requireAuthentication.
func (s *Session) markAuthenticated() {
	if s.authTimer != nil {
		s.authTimer.Stop()
		s.authTimer = nil
		s.conn.LimitRequestBytes(0)
	}
}

func (s *Session) authenticate(user, password []byte) error {
	if !s.CheckPassword(password) || string(user) != defaultUser {
		return errWrongPass
	}
	s.markAuthenticated()
	return nil
}

func (s *Session) handleAuth(a *command.Args) error {
	user := []byte(defaultUser)
	switch {
	case len(a.Rest) > 2:
		return service.Invalidf("syntax error")
	case len(a.Rest) == 2:
		user = a.Next("username")
	case s.Password == "":
		return service.Invalidf("AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	}
	s.out.WriteOK()
	return s.authenticate(user, a.Next("password"))
}

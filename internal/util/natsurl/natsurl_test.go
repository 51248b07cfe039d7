package natsurl

import (
	"strings"
	"testing"
)

func TestCheckURLsAccepts(t *testing.T) {
	for _, list := range []string{
		"localhost",
		"user:secret@localhost:4222",
		"nats://secret@[::1]:65535",
		"tls://user:a%2Fb%2Cc@one, tls://user:secret@two,three:4222",
		"ws://one/nats,wss://two",
	} {
		if err := Check(list); err != nil {
			t.Errorf("Check(%q) = %v", list, err)
		}
	}
}

func TestCheckURLsRejectsWithoutQuoting(t *testing.T) {
	for _, list := range []string{
		" ",
		"nats://",
		"nats://one,",
		"http://user:secret@host",
		"secret://host",
		"nats://user:secret@host:0",
		"nats://user:secret@host:65536",
		"nats://user:secret",
		"nats://user:secret%zz@host",
		"nats://user:secret@ho st",
		"nats://secret/rest@host",
		"nats://secret?rest@host",
		"nats://secret#rest@host",
		"nats://secret,rest@host",
		"ws://secret@one,nats://secret@two",
	} {
		if err := Check(list); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("Check(%q) = %v, expected an error without the secret", list, err)
		}
	}
}

func TestCheckCredentials(t *testing.T) {
	for list, expected := range map[string]struct{ isRemote, isRejected bool }{
		"localhost,127.0.0.2:4222,nats://[::1]":   {},
		"nats://secret@one,tls://user:secret@two": {isRemote: true},
		"nats://localhost,nats://user:secret@two": {isRemote: true},
		"one":                {true, true},
		"0.0.0.0":            {true, true},
		"localhost.example":  {true, true},
		"nats://:secret@one": {true, true},
		"nats://user:secret@one,nats://[2001:db8::1]": {true, true},
	} {
		isRemote, err := CheckCredentials(list)
		if isRemote != expected.isRemote || (err != nil) != expected.isRejected || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("CheckCredentials(%q) = %t, %v; expected %+v", list, isRemote, err, expected)
		}
	}
}

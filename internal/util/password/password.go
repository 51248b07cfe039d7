// Package password reads the password file that the daemon and tlctl share.
package password

import (
	"bytes"
	"errors"
	"fmt"
	"os"
)

// MaxBytes is the maximum length of a password.
const MaxBytes = 4 << 10

// Read returns the password in the file at path, which must contain exactly one
// line. It strips a byte order mark and trailing line endings.
func Read(path string) (string, error) {
	text, err := os.ReadFile(path)
	password := bytes.TrimRight(bytes.TrimPrefix(text, []byte("\ufeff")), "\r\n")
	switch {
	case err != nil:
		return "", err
	case len(password) == 0:
		return "", errors.New(path + " is empty")
	case bytes.ContainsAny(password, "\r\n"):
		return "", errors.New(path + " has more than one line")
	case len(password) > MaxBytes:
		return "", fmt.Errorf("%s is longer than %d bytes", path, MaxBytes)
	}
	return string(password), nil
}

package command

import (
	"strings"

	"tlcache/internal/service"
)

// NewArityError returns Redis's error for a wrong number of arguments to the command with name.
func NewArityError(name string) error {
	return service.Invalidf("wrong number of arguments for '%s' command", strings.ToLower(name))
}

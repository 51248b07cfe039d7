package bloom

import "errors"

// A requestError rejects a request because of its arguments or the filter's contents.
type requestError string

func newRequestError(text string) error { return requestError(text) }

func (e requestError) Error() string { return string(e) }

// IsRequestError reports whether the request is the cause of err, and not the server.
func IsRequestError(err error) bool {
	_, ok := errors.AsType[requestError](err)
	return ok
}

package httpapi

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tlcache/internal/service"
)

// An errorBody is the body of every error response.
type errorBody struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func newError(code, format string, a ...any) error {
	return service.Error(code + " " + fmt.Sprintf(format, a...))
}

func newBusyError(format string, a ...any) error { return newError("BUSY", format, a...) }

var statusByCode = map[string]int{
	"ERR":       http.StatusBadRequest,
	"PRIVATE":   http.StatusForbidden,
	"NOTFOUND":  http.StatusNotFound,
	"CONFLICT":  http.StatusConflict,
	"WRONGTYPE": http.StatusConflict,
	"DELETED":   http.StatusGone,

	"TIMEOUT":     http.StatusServiceUnavailable,
	"BACKLOG":     http.StatusServiceUnavailable,
	"CLUSTERDOWN": http.StatusServiceUnavailable,
	"UNKNOWN":     http.StatusServiceUnavailable,
	"BUSY":        http.StatusServiceUnavailable,
	"OOM":         http.StatusInsufficientStorage,
	"DISKFULL":    http.StatusInsufficientStorage,

	// Only HTTP has the following codes.
	"NOAUTH":    http.StatusUnauthorized,
	"FORBIDDEN": http.StatusForbidden,
	"BADMETHOD": http.StatusMethodNotAllowed,
	"TOOLARGE":  http.StatusRequestEntityTooLarge,
}

// writeError writes the response for err, and returns its status.
func writeError(w http.ResponseWriter, err error) int {
	code, message := service.ToError(err).Split()
	status := cmp.Or(statusByCode[code], http.StatusInternalServerError)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="tlcache"`)
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, status, errorBody{code, message})
	return status
}

const jsonContentType = "application/json"

// writeJSON streams body, whose JSON may be six times as large as the value.
func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", jsonContentType)
	w.WriteHeader(status)
	// All names are constants, and checking them for duplicates would be a sixth of the work of a page.
	encoder := jsontext.NewEncoder(w, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	_ = json.MarshalEncode(encoder, body) // the client may have disconnected
}

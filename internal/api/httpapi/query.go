package httpapi

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"tlcache/internal/service"
)

// parameters are the query parameters of a route: the options of its command, in lower case.
// The value is true for a boolean parameter, whose option takes no argument.
type parameters map[string]bool

// parse calls setOption with the upper-case name and the value of each parameter of r. It skips
// a boolean parameter that is false.
func (p parameters) parse(r *http.Request, setOption func(name string, value []byte) error) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return service.Invalidf("the query is malformed: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		isBoolean, isKnown := p[name]
		value, isSet := query.Get(name), true
		switch {
		case len(p) == 0:
			return service.Invalidf("unknown parameter %.64q: this request takes none", name)
		case !isKnown:
			return service.Invalidf("unknown parameter %.64q: expected %s", name, strings.Join(slices.Sorted(maps.Keys(p)), ", "))
		case len(query[name]) > 1:
			return service.Invalidf("parameter %s is given twice", name)
		case isBoolean:
			if isSet, err = strconv.ParseBool(value); err != nil {
				return service.Invalidf("%s must be true or false, not %.64q", name, value)
			}
		}
		if isSet {
			if err := setOption(strings.ToUpper(name), []byte(value)); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkNoParameters returns an error if r has a query parameter.
func checkNoParameters(r *http.Request) error { return parameters{}.parse(r, nil) }

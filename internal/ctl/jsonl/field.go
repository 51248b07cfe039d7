package jsonl

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"tlcache/internal/ctl/input"
)

// A field is a member of a JSON object. The zero field is an absent member.
type field struct {
	parent []byte // name of the enclosing member, for error messages
	name   []byte
	raw    jsontext.Value // valid JSON without surrounding white space
}

// An object is the members of a JSON object, in order.
type object []field

// find returns the first member with exactly this name.
func (o object) find(name string) (field, bool) {
	for i := range o {
		if string(o[i].name) == name {
			return o[i], true
		}
	}
	return field{}, false
}

// get is like find, but names an absent member, for error messages.
func (o object) get(name string) field {
	if f, ok := o.find(name); ok {
		return f
	}
	return field{name: []byte(name)}
}

func (f field) path() string {
	if f.parent == nil {
		return string(f.name)
	}
	return string(f.parent) + "." + string(f.name)
}

// isPresent reports whether the member exists and is not null.
func (f field) isPresent() bool { return len(f.raw) > 0 && f.raw[0] != 'n' }

func (f field) isString() bool { return f.raw.Kind() == '"' }
func (f field) isNumber() bool { return f.raw.Kind() == '0' }
func (f field) isObject() bool { return f.raw.Kind() == '{' }
func (f field) isArray() bool  { return f.raw.Kind() == '[' }

// isSet reports whether the member is present and is not a placeholder for
// "none": a null string, 0, -1, false, or an empty array or object.
func (f field) isSet() bool {
	if !f.isPresent() {
		return false
	}
	if f.isArray() || f.isObject() {
		return len(bytes.TrimSpace(f.raw[1:len(f.raw)-1])) > 0
	}
	text := f.text()
	return !input.IsNull(text) && string(text) != "0" && string(text) != "-1" && string(text) != "false"
}

// text returns a string's trimmed contents, or the JSON of any other value, so
// that a number is never converted to a float. The result may alias f.raw.
func (f field) text() []byte {
	if f.isString() {
		return bytes.TrimSpace(unquote(f.raw))
	}
	return f.raw
}

// unquote decodes a valid JSON string. The result may alias quoted.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	// The only possible error is an unpaired surrogate, which becomes U+FFFD.
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
	return text
}

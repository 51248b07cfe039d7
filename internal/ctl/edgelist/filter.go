package edgelist

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tlcache/internal/ctl/input"
)

// errInactive is the result for a valid row that is not a current follow, such as a pending request.
var errInactive = errors.New("the follow is not active")

// A Condition selects the rows in which one column has one of a list of values.
type Condition struct {
	column string // a name in the header, or a number from 1
	values []string
}

// UnmarshalText parses "COLUMN=VALUE[,VALUE...]". The value * matches every row.
func (c *Condition) UnmarshalText(text []byte) error {
	column, values, ok := strings.Cut(string(text), "=")
	if column = strings.TrimSpace(column); !ok || column == "" {
		return errors.New("expected COLUMN=VALUE, such as state=2")
	}
	*c = Condition{column, strings.Split(values, ",")}
	return nil
}

type filterKind uint8

const (
	filterCondition    filterKind = iota // active if the value is in filter.values
	filterStatus                         // the value must be a known status
	filterKeyword                        // active unless the value is a known inactive status
	filterRequireTrue                    // a boolean, such as accepted
	filterRequireFalse                   // a boolean, such as pending
	filterRequireSet                     // a timestamp, such as accepted_at
	filterRequireNull                    // a timestamp, such as deleted_at
)

// A filter decides from one column whether a row is an active follow.
type filter struct {
	kind   filterKind
	index  int
	values []string
}

// filterColumns match normalized column names.
var filterColumns = []struct {
	kind filterKind
	name *regexp.Regexp
}{
	{filterStatus, regexp.MustCompile(`^(follow(ing)?|request|approval|relation(ship)?|friendship|subscription)?(status|state)(id|code)?$`)},
	{filterRequireTrue, regexp.MustCompile(`^(is|has)?(accepted|approved|confirmed|active|enabled)$`)},
	{filterRequireFalse, regexp.MustCompile(`^(is|has)?(pending|requested|rejected|declined|denied|blocked|deleted|removed|unfollowed|inactive|cancell?ed)$`)},
	{filterRequireSet, regexp.MustCompile(`^(accepted|approved|confirmed)(at|on|date|time)$`)},
	{filterRequireNull, regexp.MustCompile(`^(rejected|declined|denied|blocked|deleted|removed|unfollowed|ended|revoked|discarded|cancell?ed)(at|on|date|time)$`)},
	{filterKeyword, regexp.MustCompile(`^(follow|edge|relation(ship)?)?(type|kind)$|^(relation(ship)?|action|event)$`)},
}

// classifyStatus reports whether value is a known status, and whether it denotes an active follow.
func classifyStatus(value []byte) (isActive, isKnown bool) {
	var buffer [32]byte
	switch string(input.AppendNormalized(buffer[:0], value)) {
	case "accepted", "accept", "approved", "active", "confirmed", "follow", "follows", "following", "followed", "followaccept",
		"mutual", "friend", "friends", "subscribed":
		return true, true
	case "pending", "requested", "request", "followpending", "followrequest", "invited", "rejected", "reject", "followreject", "declined", "denied",
		"block", "blocked", "blocking", "mute", "deleted", "removed", "unfollowed", "unsubscribed", "inactive",
		"canceled", "cancelled", "revoked", "expired":
		return false, true
	}
	return false, false
}

// buildFilters returns the filters for the columns other than the follower and
// the followee. header is nil if the file has none. A Condition replaces the
// filter that its column's name implies.
func (l *Layout) buildFilters(header [][]byte, sample []row) ([]filter, error) {
	var filters []filter
	for _, condition := range l.conditions {
		index := slices.IndexFunc(header, func(name []byte) bool { return strings.EqualFold(string(name), condition.column) })
		if number, err := strconv.Atoi(condition.column); err == nil && number <= l.width {
			index = number - 1
		}
		if index < 0 {
			return nil, fmt.Errorf("--where names the column %q, which the file does not have", condition.column)
		}
		filters = append(filters, filter{filterCondition, index, condition.values})
	}
	for index := range max(len(header), l.width, 3) {
		if index == l.columns.follower || index == l.columns.followee || slices.ContainsFunc(filters, func(f filter) bool { return f.index == index }) {
			continue
		}
		if index >= len(header) {
			filters = append(filters, filter{kind: filterKeyword, index: index})
			continue
		}
		name := input.AppendNormalized(nil, header[index])
		for _, column := range filterColumns {
			if column.name.Match(name) {
				f := filter{kind: column.kind, index: index}
				if string(name) == "state" && l.isRegionColumn(index, sample) {
					f.kind = filterKeyword
				}
				filters = append(filters, f)
			}
		}
	}
	return filters, nil
}

// isRegionColumn reports whether a column named "state" is part of an address:
// the sample has rows, and none has a status, a boolean or a number there.
func (l *Layout) isRegionColumn(index int, sample []row) bool {
	return len(sample) > 0 && !slices.ContainsFunc(sample, func(r row) bool {
		if r.comment || l.isPreamble(r) || index >= len(r.fields) {
			return false
		}
		_, isStatus := classifyStatus(r.fields[index])
		_, isBool := input.ParseBool(r.fields[index])
		return isStatus || isBool || input.IsDigits(r.fields[index])
	})
}

// applyFilters returns nil for an active follow, errInactive, or an error that names an unknown value.
func (l *Layout) applyFilters(r row) (err error) {
	for i := range l.filters {
		f := &l.filters[i]
		var value []byte
		if f.index < len(r.fields) {
			value = r.fields[f.index]
		}
		if f.kind == filterKeyword && (len(value) == 0 || isDigit(value[0])) {
			continue // fast path for weights and timestamps
		}
		switch isActive, isKnown := f.evaluate(value); {
		case !isKnown:
			err = fmt.Errorf("%s in column %d is not known to mean an active follow: list the values that do with --where %[2]d=VALUE",
				input.Quote(value), f.index+1)
		case !isActive:
			return errInactive
		}
	}
	return err
}

func (f *filter) evaluate(value []byte) (isActive, isKnown bool) {
	switch f.kind {
	case filterCondition:
		return slices.ContainsFunc(f.values, func(v string) bool { return v == "*" || bytes.EqualFold(value, []byte(v)) }), true
	case filterStatus:
		// A number is not known: Pleroma, for example, stores pending as 1.
		if isTrue, isBool := input.ParseBool(value); isBool && !isDigit(value[0]) {
			return isTrue, true
		}
		return classifyStatus(value)
	case filterKeyword:
		// An unfollow event cancels an earlier row, so skipping it is not minRoundedIDs.
		isActive, isKnown = classifyStatus(value)
		return isActive || !isKnown, !bytes.EqualFold(value, []byte("unfollow"))
	case filterRequireTrue, filterRequireFalse:
		isTrue, isBool := input.ParseBool(value)
		return isTrue == (f.kind == filterRequireTrue), isBool || input.IsNull(value)
	default:
		isSet := !input.IsNull(value) && string(value) != "0"
		return isSet == (f.kind == filterRequireSet), true
	}
}

// Package glob matches bytes against the patterns of Redis's MATCH option: * and
// ?, [sets], [^sets] and [a-z], with \ to escape. Unlike in path.Match, no byte of
// the text is special and every pattern is valid.
package glob

// Match reports whether all of text matches pattern, in time bounded by the
// product of their lengths.
func Match(pattern, text []byte) bool {
	// Backtracking to the most recent star is sufficient.
	var patternAfterStar, textAtStar []byte
	hasStar := false
	for len(text) > 0 {
		if len(pattern) > 0 && pattern[0] == '*' {
			pattern = pattern[1:]
			patternAfterStar, textAtStar, hasStar = pattern, text, true
		} else if rest, ok := matchByte(pattern, text[0]); ok {
			pattern, text = rest, text[1:]
		} else if hasStar {
			textAtStar = textAtStar[1:]
			pattern, text = patternAfterStar, textAtStar
		} else {
			return false
		}
	}
	for len(pattern) > 0 && pattern[0] == '*' {
		pattern = pattern[1:]
	}
	return len(pattern) == 0
}

// matchByte matches b against the first element of pattern.
func matchByte(pattern []byte, b byte) (rest []byte, ok bool) {
	switch {
	case len(pattern) == 0:
		return nil, false
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '[':
		return matchSet(pattern[1:], b)
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == b
	}
	return pattern[1:], pattern[0] == b
}

// matchSet matches b against a character class, which ends at its closing bracket
// or at the end of the pattern.
func matchSet(set []byte, b byte) (rest []byte, ok bool) {
	negated := len(set) > 0 && set[0] == '^'
	if negated {
		set = set[1:]
	}
	for len(set) > 0 && set[0] != ']' {
		switch {
		case set[0] == '\\' && len(set) > 1:
			ok, set = ok || set[1] == b, set[2:]
		case len(set) > 2 && set[1] == '-':
			ok, set = ok || min(set[0], set[2]) <= b && b <= max(set[0], set[2]), set[3:]
		default:
			ok, set = ok || set[0] == b, set[1:]
		}
	}
	return set[min(1, len(set)):], ok != negated
}

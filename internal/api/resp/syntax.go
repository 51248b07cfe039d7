package resp

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// An argument is a node of a command's syntax, as COMMAND DOCS gives it.
type argument struct {
	name     string
	kind     string // string, integer, key, pure-token, block or oneof
	token    string // the keyword that comes first, if any
	children []argument

	isOptional, isMultiple bool
	repeatsToken           bool // each repetition has the token
}

// integerNames lets redis-cli distinguish these arguments from a keyword at the
// same index.
var integerNames = []string{"count", "flags", "n", "numkeys", "protover", "start", "stop"}

var syntaxToken = regexp.MustCompile(`\.\.\.|[\w-]+|\S`)

// parseSyntax parses a Spec.Syntax:
//
//	choice   = sequence { "|" sequence }
//	sequence = { item }
//	item     = ( KEYWORD | name | "[" choice "]" | "(" choice ")" ) [ "..." ]
func parseSyntax(syntax string) ([]argument, error) {
	p := syntaxParser{tokens: syntaxToken.FindAllString(syntax, -1)}
	arguments := p.parseChoice()
	if p.isUnbalanced || len(p.tokens) > 0 {
		return nil, fmt.Errorf("unbalanced brackets in the syntax %q", syntax)
	}
	return arguments, nil
}

type syntaxParser struct {
	tokens       []string
	isUnbalanced bool
}

func (p *syntaxParser) accept(token string) bool {
	found := len(p.tokens) > 0 && p.tokens[0] == token
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

func (p *syntaxParser) parseChoice() []argument {
	first := p.parseSequence()
	options := []argument{newBlock(first)}
	for p.accept("|") {
		options = append(options, newBlock(p.parseSequence()))
	}
	if len(options) == 1 {
		return first
	}
	return []argument{newCompound("oneof", "-or-", options)}
}

func (p *syntaxParser) parseSequence() (items []argument) {
	for len(p.tokens) > 0 && !strings.ContainsAny(p.tokens[0], "|])") {
		item := p.parseItem()
		if last := len(items) - 1; last >= 0 && items[last].isKeywordOf(item) {
			item.token, items = items[last].token, items[:last]
		}
		items = append(items, item)
	}
	return items
}

// isKeywordOf reports whether a is a keyword whose value is next.
func (a argument) isKeywordOf(next argument) bool {
	return a.kind == "pure-token" && !a.isOptional && next.token == "" && !next.isOptional
}

func (p *syntaxParser) parseItem() (item argument) {
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	switch {
	case token == "[":
		item = p.parseGroup("]")
		item.isOptional = true
	case token == "(":
		item = p.parseGroup(")")
	case token == strings.ToUpper(token):
		item = argument{name: strings.ToLower(token), kind: "pure-token", token: token}
	case token == "key":
		item = argument{name: token, kind: "key"}
	case slices.Contains(integerNames, token):
		item = argument{name: token, kind: "integer"}
	default:
		item = argument{name: token, kind: "string"}
	}
	if p.accept("...") {
		item.isMultiple, item.repeatsToken = true, item.token != ""
	}
	return item
}

func (p *syntaxParser) parseGroup(closer string) argument {
	inside := newBlock(p.parseChoice())
	if !p.accept(closer) {
		p.isUnbalanced = true
	}
	return inside
}

// newBlock combines a sequence into one argument.
func newBlock(items []argument) argument {
	if len(items) == 1 {
		return items[0]
	}
	return newCompound("block", "-", items)
}

func newCompound(kind, separator string, children []argument) argument {
	names := make([]string, len(children))
	for i, child := range children {
		names[i] = child.name
	}
	return argument{name: strings.Join(names, separator), kind: kind, children: children}
}

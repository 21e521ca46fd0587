package query

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A statement is one entry of the operator's SQL.
type statement struct {
	// text has no final semicolon, nor the comments after it.
	text string
	// words are its keywords and names, in lower case.
	words      []string
	parameters int
	write      bool
}

const anyToken = `\s+|--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|[\pL\pN_][\pL\pN_$]*|\$\d+|.)`

var (
	sqliteToken   = regexp.MustCompile("(?s)^(?:`[^`]*`|" + `\[[^]]*\]|\?\d*|[:@$]\pL|` + anyToken)
	postgresToken = regexp.MustCompile(`(?s)^(?:[eE]'(?:[^'\\]|\\.|'')*'|\$(?:[\pL_]\w*)?\$|` + anyToken)
)

// tokens yields the tokens that are neither space nor comment, each with the offset of its end.
func tokens(text string, onSQLite bool) func(func(string, int) bool) {
	next := postgresToken
	if onSQLite {
		next = sqliteToken
	}
	return func(yield func(string, int) bool) {
		for end := 0; end < len(text); {
			token := next.FindString(text[end:])
			if end += len(token); len(token) > 1 && token[0] == '$' && strings.HasSuffix(token, "$") {
				_, after, _ := strings.Cut(text[end:], token)
				token, end = "''", len(text)-len(after)
			}
			skipped := strings.TrimSpace(token) == "" || strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*")
			if !skipped && !yield(token, end) {
				return
			}
		}
	}
}

// parseStatement refuses SQL in which a value could reach another place than
// the operator meant. SQLite would run a second statement on the first one's parameters.
func parseStatement(text string, onSQLite bool) (s statement, _ error) {
	numbered, plain, ended := map[int]bool{}, 0, false
	for token, end := range tokens(text, onSQLite) {
		number, notNumber := strconv.Atoi(token[1:])
		switch {
		case token == ";":
			ended = true
			continue
		case ended:
			return s, errors.New("has more than one statement; give each a name of its own")
		case token == "?" && onSQLite:
			plain++
		case strings.ContainsAny(token[:1], "$?") && notNumber == nil:
			numbered[number] = true
		case strings.ContainsAny(token[:1], ":@$") && len(token) > 1:
			return s, errors.New("has a named parameter; write $1, $2 and so on")
		default:
			s.words = append(s.words, strings.ToLower(token))
		}
		s.text = text[:end]
	}
	switch s.parameters = plain + len(numbered); {
	case len(s.words) == 0:
		return s, errors.New("has no SQL")
	case plain > 0 && len(numbered) > 0:
		return s, errors.New("has both ? and numbered parameters; keep one kind")
	}
	for number := range len(numbered) {
		if !numbered[number+1] {
			return s, fmt.Errorf("does not use $%d; number its parameters from 1, with no gap", number+1)
		}
	}
	s.write = s.changes()
	return s, nil
}

// changes only chooses how a statement runs: the database itself keeps any other from writing.
func (s statement) changes() bool {
	if s.words[0] != "with" {
		return slices.Contains([]string{"insert", "update", "delete", "replace", "merge", "call", "truncate"}, s.words[0])
	}
	for i, word := range s.words[1:] {
		if before := s.words[i]; (before == "(" || before == ")") && slices.Contains([]string{"insert", "update", "delete", "merge"}, word) {
			return true
		}
	}
	return false
}

func (s statement) isQuery() bool {
	return slices.Contains([]string{"select", "with", "values"}, s.words[0])
}

func (s statement) givesRows() bool {
	return !s.write || s.words[0] == "select" || slices.Contains(s.words, "returning")
}

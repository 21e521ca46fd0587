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

const anyToken = `\s+|--[^\n]*|/\*|'[^']*'|"[^"]*"|[\pL\pN_][\pL\pN_$]*|\$\d+|.)`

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
			switch end += len(token); {
			case token == "/*":
				end += commentLength(text[end:], !onSQLite)
			case len(token) > 1 && token[0] == '$' && strings.HasSuffix(token, "$"):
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

var commentMark = regexp.MustCompile(`/\*|\*/`)

// commentLength measures the rest of a comment that has been opened.
func commentLength(text string, nests bool) (length int) {
	for depth := 1; depth > 0; {
		mark := commentMark.FindStringIndex(text[length:])
		switch {
		case mark == nil:
			return len(text)
		case text[length+mark[0]] == '*':
			depth--
		case nests:
			depth++
		default:
			mark[1]-- // Its star may begin the end.
		}
		length += mark[1]
	}
	return length
}

// parseStatement refuses SQL in which a value could reach another place than
// the operator meant. SQLite would run a second statement on the first one's parameters.
func parseStatement(text string, onSQLite bool) (s statement, _ error) {
	numbered, signs, plain, ended := map[int]bool{}, map[byte]bool{}, 0, false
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
			numbered[number], signs[token[0]] = true, true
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
	case min(plain, 1)+len(signs) > 1:
		return s, errors.New("mixes the ways of writing a parameter; keep one kind of ?, ?1 and $1")
	}
	for number := range len(numbered) {
		if !numbered[number+1] {
			return s, fmt.Errorf("does not use $%d; number its parameters from 1, with no gap", number+1)
		}
	}
	s.write = s.changes()
	return s, nil
}

// verb is the first word, or the one that the tables of a WITH lead up to.
func (s statement) verb() string {
	depth := 0
	for i, word := range s.words {
		switch {
		case s.words[0] != "with":
			return word
		case word == "(":
			depth++
		case word == ")":
			depth--
		case depth == 0 && i > 0 && s.words[i-1] == ")" && word != "as" && word != ",":
			return word
		}
	}
	return ""
}

var changing = []string{"insert", "update", "delete", "replace", "merge", "call", "truncate"}

// changes only chooses how a statement runs: the database itself keeps any other from writing.
func (s statement) changes() bool {
	return slices.Contains(changing, s.verb()) || changingTable.MatchString(strings.Join(s.words, " "))
}

var changingTable = regexp.MustCompile(`\b(as|materialized) \( (insert into|update|delete from|merge into) `)

func (s statement) isQuery() bool {
	return slices.Contains([]string{"select", "with", "values"}, s.words[0])
}

func (s statement) givesRows() bool {
	return !slices.Contains(changing, s.verb()) || s.verb() == "call" || slices.Contains(s.words, "returning")
}

// Package config reads the workspace's YAML files strictly, and reports each
// fault with its file, its line and the fix.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// A Place is a position in a workspace file.
type Place struct {
	File         string
	Line, Column int
	node         *node
}

// PlaceAt returns the place of a byte offset in a file's text.
func PlaceAt(file string, text []byte, offset int) Place {
	before := text[:min(offset, len(text))]
	return Place{File: file, Line: 1 + bytes.Count(before, []byte("\n")), Column: 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])}
}

// At follows keys and list indexes down from a place, as far as they exist.
func (p Place) At(path ...string) Place {
	for _, step := range path {
		child := p.node.child(step)
		if child == nil {
			break
		}
		p = child.place
	}
	return p
}

// Item returns the place of an item of the list at p.
func (p Place) Item(i int) Place { return p.At(strconv.Itoa(i)) }

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// A Problem is an error at a place.
type Problem struct {
	Place Place
	Text  string
}

func (p *Problem) Error() string { return p.Place.String() + ": " + p.Text }

// Errorf returns a *Problem.
func (p Place) Errorf(format string, args ...any) error {
	return &Problem{p, fmt.Sprintf(format, args...)}
}

// A Report gathers what is wrong with a workspace, so that one run shows all of it.
type Report struct {
	errors   []error
	Warnings []error
	// Notes are worth knowing, and may well be meant.
	Notes []error
}

// Full reports whether there are as many errors as anyone would read.
func (r *Report) Full() bool { return len(r.errors) >= 50 }

// Add records an error, unless it is nil.
func (r *Report) Add(err error) {
	if err != nil && !r.Full() && !slices.ContainsFunc(r.errors, func(e error) bool { return e.Error() == err.Error() }) {
		r.errors = append(r.errors, err)
	}
}

// Errorf records a fault that keeps the workspace from loading.
func (r *Report) Errorf(at Place, format string, args ...any) { r.Add(at.Errorf(format, args...)) }

// Warnf records a fault that is safe to run with.
func (r *Report) Warnf(at Place, format string, args ...any) {
	r.Warnings = append(r.Warnings, at.Errorf(format, args...))
}

// Notef records what is not a fault.
func (r *Report) Notef(at Place, format string, args ...any) {
	r.Notes = append(r.Notes, at.Errorf(format, args...))
}

// Errors returns the errors.
func (r *Report) Errors() []error { return r.errors }

// Err returns the errors, one to a line, or nil.
func (r *Report) Err() error { return errors.Join(r.errors...) }

// Distance counts the slips between two words. For two letters to change places is one.
func Distance(a, b string) int {
	letters := func(text string) []byte { return slices.Sorted(slices.Values([]byte(text))) }
	d := levenshtein.ComputeDistance(a, b)
	if d == 2 && bytes.Equal(letters(a), letters(b)) {
		return 1
	}
	return d
}

// Nearest returns the candidate that word is probably a misspelling of, or "".
func Nearest(word string, candidates iter.Seq[string]) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word)/6+1, 3)+1
	for _, candidate := range slices.Sorted(candidates) {
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= least {
			continue
		}
		if d := Distance(word, strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best
}

// Suggest returns "; did you mean ...?" for the nearest candidate, or "".
func Suggest(word string, candidates iter.Seq[string]) string {
	if nearest := Nearest(word, candidates); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

// Choices suggests the nearest of a few valid words, or else lists them.
func Choices(word string, valid []string) string {
	if suggestion := Suggest(word, slices.Values(valid)); suggestion != "" {
		return suggestion
	}
	if len(valid) == 0 {
		return ""
	}
	return "; use one of: " + strings.Join(valid, ", ")
}

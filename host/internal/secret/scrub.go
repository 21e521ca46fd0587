package secret

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf16"

	"github.com/toolgate/toolgate/host/internal/dsn"
)

// Redacted stands where a secret was.
const Redacted = "[redacted]"

// A pattern finds one secret, in each of the ways that a service echoes one.
type pattern struct {
	name, value string
	forms       []form
}

// A form is one text, of which any sign may be escaped for a URL, JSON or HTML.
type form struct {
	// plain is its longest run of letters and digits, which encoders leave alone.
	// Looking for that first keeps scrubbing at the speed of a memory scan.
	plain []byte
	match func() *regexp.Regexp
}

// Short is the length below which a secret may turn up in ordinary text.
const Short = 8

func newPattern(name, value string) *pattern {
	p := &pattern{name: name, value: value}
	p.add(value)
	// One such as that of postgres:postgres is an ordinary word.
	if password := dsn.Password(value); len(password) >= Short && strings.Count(value, password) < 2 && password != "password" {
		p.add(password)
	}
	return p
}

func (p *pattern) add(value string) {
	p.forms = append(p.forms, newForm(value))
	// In a longer base64 text the secret starts at one of three offsets, and
	// shares its first and last character with its neighbours.
	const shortest = 6
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
		own := encoded[min((8*offset+5)/6, len(encoded)-1):max(8*(offset+len(value))/6, 1)]
		if len(own) >= shortest {
			p.forms = append(p.forms, newForm(own), newForm(strings.NewReplacer("+", "-", "/", "_").Replace(own)))
		}
	}
}

func isSign(r rune) bool { return (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z') }

func newForm(text string) form {
	runs := append(strings.FieldsFunc(text, isSign), "")
	return form{
		plain: []byte(slices.MaxFunc(runs, func(a, b string) int { return len(a) - len(b) })),
		match: sync.OnceValue(func() *regexp.Regexp {
			var expression strings.Builder
			for _, r := range text {
				if isSign(r) {
					expression.WriteString(spellings(r))
				} else {
					expression.WriteRune(r)
				}
			}
			return regexp.MustCompile(expression.String())
		}),
	}
}

// spellings matches a sign as itself or escaped, once or more often.
func spellings(r rune) string {
	var percent, unicode strings.Builder
	for _, b := range []byte(string(r)) {
		fmt.Fprintf(&percent, `%%(?:25)*%02x`, b)
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		fmt.Fprintf(&unicode, `\\+u%04x`, unit)
	}
	named := regexp.QuoteMeta(html.EscapeString(string(r)))
	switch r {
	case '"':
		named = "&quot;"
	case ' ':
		named = `\+|%(?:25)*2b`
	}
	escaped := []string{percent.String(), unicode.String(), "&#0*" + strconv.Itoa(int(r)) + ";", fmt.Sprintf("&#x0*%x;", r), named}
	return `(?:(?i:` + strings.Join(escaped, "|") + `)|\\*` + regexp.QuoteMeta(string(r)) + `)`
}

// Scrub returns text with every known secret replaced. It changes nothing else,
// and returns text itself if there is none.
func (s *Secrets) Scrub(text []byte) []byte {
	found := s.find(text)
	if len(found) == 0 {
		return text
	}
	// Secrets may overlap, so all are found before any is replaced.
	slices.SortFunc(found, func(a, b []int) int { return a[0] - b[0] })
	var clean []byte
	end := 0
	for _, match := range found {
		if match[0] >= end {
			clean = append(append(clean, text[end:match[0]]...), Redacted...)
		}
		end = max(end, match[1])
	}
	return append(clean, text[end:]...)
}

// ScrubText is Scrub for a string.
func (s *Secrets) ScrubText(text string) string { return string(s.Scrub([]byte(text))) }

// In reports whether text holds a known secret.
func (s *Secrets) In(text []byte) bool { return len(s.find(text)) > 0 }

// Touches reports whether a secret in text has a byte between from and to, or lies across that place.
func (s *Secrets) Touches(text []byte, from, to int) bool {
	return slices.ContainsFunc(s.find(text), func(match []int) bool { return match[0] < to && match[1] > from })
}

// Longest is the most bytes that a secret takes, in base64 and with every sign escaped.
func (s *Secrets) Longest() (longest int) {
	for _, p := range *s.known.Load() {
		longest = max(longest, len(`\u0000`)*base64.StdEncoding.EncodedLen(len(p.value)))
	}
	return longest
}

func (s *Secrets) find(text []byte) (found [][]int) {
	for _, p := range *s.known.Load() {
		for _, f := range p.forms {
			if bytes.Contains(text, f.plain) {
				found = append(found, f.match().FindAllIndex(text, -1)...)
			}
		}
	}
	return found
}

// InAnyCase is In for a header's name, whose letter case HTTP does not keep.
func (s *Secrets) InAnyCase(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(*s.known.Load(), func(p *pattern) bool { return strings.Contains(name, strings.ToLower(p.value)) })
}

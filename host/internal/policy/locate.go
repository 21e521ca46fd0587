package policy

import (
	"bytes"
	"regexp"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"

	"github.com/toolgate/toolgate/host/internal/config"
)

// Cedar keeps only where a rule starts, so its parts are sought in its text.

var (
	textOrComment = regexp.MustCompile(`"(?:\\.|[^"\\])*"|//.*|/\*(?s:.*?)\*/`)
	annotations   = regexp.MustCompile(`^(?:\s*@\s*\w+\s*(?:\(\s*"(?:\\.|[^"\\])*"\s*\))?)*\s*`)
)

// text is the rule as it was written, with spaces for its comments. body is where its annotations end.
func (r *Rule) text() (text []byte, body int) {
	text = textOrComment.ReplaceAllFunc(r.file.Content[r.start:r.end], func(found []byte) []byte {
		if found[0] == '"' {
			return found
		}
		return bytes.Repeat([]byte(" "), len(found))
	})
	return text, len(annotations.Find(text))
}

func (r *Rule) placeAt(offset int) config.Place {
	at := config.PlaceAt(r.place.File, r.file.Content[r.start:], offset)
	if at.Line == 1 {
		at.Column += r.place.Column - 1
	}
	at.Line += r.place.Line - 1
	return at
}

func (r *Rule) findAnnotation(key string) config.Place {
	text, body := r.text()
	return r.placeAt(max(bytes.Index(text[:body], []byte("@"+key)), 0))
}

// find returns the place of a pattern's group, after so many earlier matches. Failing that, it is the start of the rule's scope.
func (r *Rule) find(pattern *regexp.Regexp, skip int) config.Place {
	text, body := r.text()
	if found := pattern.FindAllSubmatchIndex(text[body:], skip+1); found != nil {
		body += found[len(found)-1][2]
	}
	return r.placeAt(body)
}

func wordPattern(word string) *regexp.Regexp {
	return regexp.MustCompile(`(?:^|\W)(` + regexp.QuoteMeta(word) + `)(?:\W|$)`)
}

func (r *Rule) findWord(word string) config.Place { return r.find(wordPattern(word), 0) }

func (r *Rule) findText(text types.String) config.Place {
	return r.find(regexp.MustCompile(`("`+regexp.QuoteMeta(string(text))+`")`), 0)
}

// findIn is findWord within one of the rule's conditions. An empty word stands for the first attribute that is read there.
func (r *Rule) findIn(nth int, word string) config.Place {
	terms := r.conditions()
	ast.Inspect(ast.NewNode(terms[nth].node), func(n ast.IsNode) bool {
		if access, ok := n.(ast.NodeTypeAccess); ok && word == "" {
			word = string(access.Value)
		}
		_, onlyTested := n.(ast.NodeTypeHas)
		return word == "" && !onlyTested
	})
	if word == "" {
		return r.find(regexp.MustCompile(`\b(when|unless)\b`), 0)
	}
	pattern, skip := regexp.MustCompile(`\.\s*(`+regexp.QuoteMeta(word)+`)\b`), 0
	if text := terms[nth].String(); !pattern.MatchString(text) {
		pattern = wordPattern(word)
	}
	for _, earlier := range terms[:nth] {
		skip += len(pattern.FindAllString(earlier.String(), -1))
	}
	return r.find(pattern, skip)
}

package policy

import (
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/toolgate/toolgate/host/internal/config"
)

// A Vocabulary finds the name that a word is surely a slip for, in a time that does not grow with the names.
type Vocabulary struct {
	names map[string]bool
	// folded has each name by its lower case, and letters all that are in those.
	folded  map[string]string
	letters map[rune]bool
	// shortest is the length under which names, such as pii and phi, differ by a letter on purpose.
	shortest int
}

func fold(name string) string { return strings.ToLower(norm.NFC.String(name)) }

// VocabularyOf gathers names.
func VocabularyOf(lists ...iter.Seq[string]) *Vocabulary {
	v := &Vocabulary{map[string]bool{}, map[string]string{}, map[rune]bool{}, 5}
	for _, names := range lists {
		for name := range names {
			folded := fold(name)
			v.names[name], v.folded[folded] = true, max(name, v.folded[folded])
			for _, letter := range folded {
				v.letters[letter] = true
			}
		}
	}
	return v
}

// Has reports whether a name is known.
func (v *Vocabulary) Has(name string) bool { return v.names[name] }

// Mistyped suggests another name that differs from word by one slip, or returns "".
func (v *Vocabulary) Mistyped(word string) string {
	if name := v.folded[fold(word)]; name != word && norm.NFC.String(name) == norm.NFC.String(word) {
		return fmt.Sprintf("; its accents are encoded otherwise than in %+q", name)
	} else if name = v.meant(word); name != "" {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	return ""
}

func (v *Vocabulary) meant(word string) string {
	const longest, few, mostLetters = 64, 50, 200
	folded := fold(word)
	if name := v.folded[folded]; name != word && name != "" || len(word) > longest {
		return name
	}
	isSlip := func(other string) bool {
		return min(len(folded), len(other)) >= v.shortest && other != folded && !ofOneSeries(folded, other)
	}
	if len(v.folded) <= few {
		for _, other := range slices.Sorted(maps.Keys(v.folded)) {
			if isSlip(other) && config.Distance(folded, other) == 1 {
				return v.folded[other]
			}
		}
		return ""
	}
	letters, alphabet := []rune(folded), slices.Sorted(maps.Keys(v.letters))
	for i := range len(letters) + 1 {
		before, after := string(letters[:i]), string(letters[min(i+1, len(letters)):])
		tries := []string{before + after}
		if i+1 < len(letters) {
			tries = append(tries, before+string(letters[i+1])+string(letters[i])+string(letters[i+2:]))
		}
		for _, letter := range alphabet[:min(len(alphabet), mostLetters)] {
			tries = append(tries, before+string(letter)+after, before+string(letter)+string(letters[i:]))
		}
		for _, try := range tries {
			if name := v.folded[try]; name != "" && isSlip(try) {
				return name
			}
		}
	}
	return ""
}

// ofOneSeries knows level-a and level-b, or u-17 and u-71.
func ofOneSeries(a, b string) bool {
	return number.ReplaceAllString(a, "0") == number.ReplaceAllString(b, "0") || len(a) == len(b) && a[:len(a)-1] == b[:len(b)-1]
}

var number = regexp.MustCompile(`\d+`)

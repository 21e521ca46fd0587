package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// otherNames has, folded, the everyday names that are not the World Bank's.
var otherNames = map[string]string{
	"brunei": "BRN", "burma": "MMR", "capeverde": "CPV", "czechrepublic": "CZE",
	"democraticrepublicofcongo": "COD", "drc": "COD", "drcongo": "COD", "easttimor": "TLS",
	"greatbritain": "GBR", "hongkong": "HKG", "ivorycoast": "CIV", "kyrgyzstan": "KGZ",
	"laos": "LAO", "macao": "MAC", "macau": "MAC", "northkorea": "PRK",
	"republicofcongo": "COG", "republicofkorea": "KOR", "russia": "RUS", "slovakia": "SVK",
	"southkorea": "KOR", "swaziland": "SWZ", "syria": "SYR", "turkey": "TUR",
	"uae": "ARE", "uk": "GBR", "unitedstatesofamerica": "USA",
}

var (
	plainly = strings.NewReplacer("ã", "a", "ç", "c", "é", "e", "í", "i", "ô", "o", "ü", "u", "&", " and ")
	// shortWords has the words that people shorten or leave out.
	shortWords = map[string]string{"the": "", "saint": "st"}
)

// fold drops what differs between two spellings of one name.
func fold(name string) string {
	words := strings.FieldsFunc(plainly.Replace(strings.ToLower(name)), func(r rune) bool { return !unicode.IsLetter(r) })
	for i, word := range words {
		if short, ok := shortWords[word]; ok {
			words[i] = short
		}
	}
	return strings.Join(words, "")
}

// match finds the one entry that a text names. A part of a name is only
// suggested, since "America" does not mean American Samoa.
func match(text string, all []entry) (entry, error) {
	wanted := fold(text)
	var named, similar []entry
	for _, e := range all {
		// A name may go on, as in "Egypt, Arab Rep." and "Sint Maarten (Dutch part)".
		short, _, _ := strings.Cut(strings.ReplaceAll(e.Name, "(", ","), ",")
		switch name := fold(e.Name); {
		case wanted == "":
		case name == wanted || e.hasCode(cmp.Or(otherNames[wanted], wanted)):
			return e, nil
		case !e.isCountry():
		case fold(short) == wanted:
			named = append(named, e)
		case len(wanted) > len("JPN") && (strings.Contains(name, wanted) || strings.Contains(wanted, fold(short))):
			similar = append(similar, e)
		}
	}
	if len(named) == 1 {
		return named[0], nil
	}
	var choices []string
	for _, e := range slices.Concat(named, similar) {
		choices = append(choices, fmt.Sprintf("%s for %q", e.ID, e.Name))
	}
	if len(choices) == 0 {
		return entry{}, fmt.Errorf("the World Bank lists no country as %q; try its ISO code or its English name", text)
	}
	return entry{}, fmt.Errorf("%q is not the name of one country; try %s", text, strings.Join(choices, ", or "))
}

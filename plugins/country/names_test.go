package main

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	var all []entry
	for _, line := range []string{
		"ASM American Samoa", "BHS Bahamas, The", "CIV Cote d'Ivoire", "COD Congo, Dem. Rep.", "COG Congo, Rep.",
		"EGY Egypt, Arab Rep.", "GBR United Kingdom", "KNA St. Kitts and Nevis", "NGA Nigeria", "NER Niger",
		"SXM Sint Maarten (Dutch part)", "TUR Turkiye", "VNM Viet Nam",
	} {
		id, name, _ := strings.Cut(line, " ")
		all = append(all, entry{ID: id, Name: name})
	}
	for text, want := range map[string]string{
		" niger ": "NER", "The Bahamas": "BHS", "Côte d’Ivoire": "CIV", "Ivory Coast": "CIV", "Egypt": "EGY",
		"Congo, Rep.": "COG", "Democratic Republic of the Congo": "COD", "U.K.": "GBR", "Saint Kitts & Nevis": "KNA",
		"Sint Maarten": "SXM", "Türkiye": "TUR", "Vietnam": "VNM", " vnm": "VNM",
	} {
		if got, err := match(text, all); err != nil || got.ID != want {
			t.Errorf("%q gives %q, %v; want %s", text, got.ID, err, want)
		}
	}
	for text, want := range map[string]string{
		"Congo":                  `try COD for "Congo, Dem. Rep.", or COG for "Congo, Rep."`,
		"America":                `try ASM for "American Samoa"`,
		"Arab Republic of Egypt": "try EGY",
		"Atlantis":               "lists no country",
		"??":                     "lists no country",
	} {
		if got, err := match(text, all); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %q, %v; want an error with %s", text, got.ID, err, want)
		}
	}
}

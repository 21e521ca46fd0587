// Command country is a plugin that looks a country up in version 2 of the World
// Bank's API. That takes only codes, so a name is sought in its list of countries.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/sdk"
)

const (
	defaultURL = "https://api.worldbank.org/v2"
	// perPage is enough for the whole list, which has some 300 entries.
	perPage = 400
)

type input struct {
	Country string `json:"country" minLength:"2" maxLength:"100" description:"An English name or an ISO 3166 code, such as Japan, JP or JPN."`
}

type output struct {
	Name        string `json:"name"`
	ISO2        string `json:"iso2"`
	ISO3        string `json:"iso3"`
	Capital     string `json:"capital" description:"Empty if the World Bank lists none."`
	Region      string `json:"region"`
	IncomeLevel string `json:"income_level" description:"The World Bank's income class, such as High income."`
}

// An entry is a country, or an aggregate such as the euro area.
type entry struct {
	ID, ISO2Code, Name, CapitalCity string
	Region, IncomeLevel             struct{ Value string }
}

func (e entry) isCountry() bool { return e.Region.Value != "Aggregates" }

func (e entry) hasCode(code string) bool {
	return strings.EqualFold(code, e.ID) || strings.EqualFold(code, e.ISO2Code)
}

func init() {
	sdk.Plugin(sdk.Info{Version: "1.0.0", HTTP: []sdk.Need{
		{URL: defaultURL + "/country/{country}", Methods: []string{"GET"}},
		{URL: defaultURL + "/country", Methods: []string{"GET"}},
	}})
	sdk.Tool(sdk.Spec{
		Name:        "country_lookup",
		Description: "Look up a country's capital, region and income level at the World Bank, by name or ISO code.",
		Effect:      sdk.Read,
	}, lookUp)
}

func lookUp(_ context.Context, in input) (output, error) {
	found, err := find(in.Country)
	if err != nil {
		return output{}, err
	}
	if !found.isCountry() {
		return output{}, fmt.Errorf("%s is a group of countries; name one of them", found.Name)
	}
	// Some of the World Bank's texts end in a space.
	trim := strings.TrimSpace
	return output{trim(found.Name), found.ISO2Code, found.ID, trim(found.CapitalCity), trim(found.Region.Value), trim(found.IncomeLevel.Value)}, nil
}

func find(text string) (entry, error) {
	if couldBeCode(text) {
		entries, _, err := get("/country/" + text + "?format=json")
		if err != nil && !errors.Is(err, errInvalidValue) {
			return entry{}, err
		}
		// The code "all" gives every country.
		if len(entries) == 1 && entries[0].hasCode(text) {
			return entries[0], nil
		}
	}
	var all []entry
	for page, pages := 1, 1; page <= pages; page++ {
		entries, total, err := get(fmt.Sprintf("/country?format=json&per_page=%d&page=%d", perPage, page))
		if err != nil {
			return entry{}, err
		}
		all, pages = append(all, entries...), total
	}
	return match(text, all)
}

func couldBeCode(text string) bool {
	return len(text) <= len("JPN") && strings.Trim(strings.ToUpper(text), "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
}

// errInvalidValue is the answer to a code that the World Bank does not know.
var errInvalidValue = errors.New("the World Bank refused a value")

// get returns one page of entries, and how many pages there are.
func get(path string) (entries []entry, pages int, _ error) {
	response, err := sdk.Fetch(sdk.Request{URL: strings.TrimSuffix(cmp.Or(sdk.Config("url"), defaultURL), "/") + path})
	if err != nil {
		return nil, 0, err
	}
	// An answer is [header, entries]. A failure is a header with a message, even under status 200.
	var header struct {
		Pages   json.Number
		Message []struct{ ID, Key, Value string }
	}
	unreadable := json.Unmarshal(response.Body, &[]any{&header, &entries})
	switch {
	case len(header.Message) > 0 && header.Message[0].ID == "120":
		return nil, 0, fmt.Errorf("%w: %s", errInvalidValue, header.Message[0].Value)
	case len(header.Message) > 0:
		return nil, 0, fmt.Errorf("the World Bank answered: %s: %s", header.Message[0].Key, header.Message[0].Value)
	case response.Status != 200:
		return nil, 0, fmt.Errorf("the World Bank answered with status %d", response.Status)
	}
	count, err := header.Pages.Int64()
	if err := cmp.Or(unreadable, err); err != nil {
		return nil, 0, fmt.Errorf("read the World Bank's answer: %w", err)
	}
	return entries, int(count), nil
}

func main() {}

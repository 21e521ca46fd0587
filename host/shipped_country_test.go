package host_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/api"
)

// worldBankMock splits its list in two, whatever per_page asks for.
func worldBankMock(w http.ResponseWriter, r *http.Request) {
	var list []string
	byCode := map[string][]string{}
	for _, c := range [][6]string{
		{"BRA", "BR", "Brazil", "Latin America & Caribbean ", "Upper middle income", "Brasilia"},
		{"EUU", "EU", "European Union", "Aggregates", "Aggregates", ""},
		{"GBR", "GB", "United Kingdom", "Europe & Central Asia", "High income", "London"},
		{"JPN", "JP", "Japan", "East Asia & Pacific", "High income", "Tokyo"},
		{"KOR", "KR", "Korea, Rep.", "East Asia & Pacific", "High income", "Seoul"},
		{"PRK", "KP", "Korea, Dem. People's Rep.", "East Asia & Pacific", "Low income", "Pyongyang"},
	} {
		entry := fmt.Sprintf(`{"id":%q,"iso2Code":%q,"name":%q,"region":{"id":"","iso2code":"","value":%q},`+
			`"incomeLevel":{"id":"","iso2code":"","value":%q},"capitalCity":%q,"longitude":"","latitude":""}`, c[0], c[1], c[2], c[3], c[4], c[5])
		list = append(list, entry)
		byCode[c[0]], byCode[c[1]], byCode["ALL"] = []string{entry}, []string{entry}, list
	}
	page := func(number, pages int, entries []string) {
		respondJSON(w, 200, fmt.Sprintf(`[{"page":%d,"pages":%d,"per_page":"50","total":%d},[%s]]`, number, pages, pages*len(entries), strings.Join(entries, ",")))
	}
	switch found := byCode[strings.ToUpper(strings.TrimPrefix(r.URL.Path, "/v2/country/"))]; {
	case r.FormValue("format") != "json":
		_, _ = w.Write([]byte(`<?xml version="1.0" encoding="utf-8"?><wb:countries/>`))
	case r.URL.Path == "/v2/country" && r.FormValue("page") == "2":
		page(2, 2, list[3:])
	case r.URL.Path == "/v2/country":
		page(1, 2, list[:3])
	case found != nil:
		page(1, 1, found)
	default:
		respondJSON(w, 200, `[{"message":[{"id":"120","key":"Invalid value","value":"The provided parameter value is not valid"}]}]`)
	}
}

func TestShippedCountry(t *testing.T) {
	r := newShippedRig(t, nil)
	r.handle(worldBankMock)
	lookUp := func(country string) api.Result {
		return r.call("country_lookup", fmt.Sprintf(`{"country":%q}`, country))
	}
	const (
		japan         = `{"name":"Japan","iso2":"JP","iso3":"JPN","capital":"Tokyo","region":"East Asia & Pacific","income_level":"High income"}`
		first, second = "GET /v2/country?format=json&per_page=400&page=1", "GET /v2/country?format=json&per_page=400&page=2"
	)
	for _, code := range []string{"JP", "jpn"} {
		r.want(lookUp(code), "", japan)
		r.wantSent("GET /v2/country/" + code + "?format=json")
	}
	r.want(lookUp("Japan"), "", japan)
	r.wantSent(first, second)
	r.want(lookUp("UK"), "", "London")
	r.wantSent("GET /v2/country/UK?format=json", first, second)

	r.want(r.over(api.Caller{User: "u-9999", Agent: "desk"}, "country_lookup", `{"country":"JP"}`, nil), api.PolicyDenied)
	r.want(lookUp("JP/indicator"), api.InputInvalid)
	r.wantSent()

	r.want(lookUp("brazil"), "", `"Latin America & Caribbean"`)
	r.want(lookUp("South Korea"), "", "Seoul")
	r.want(lookUp("Korea"), api.ToolFailed, "KOR", "PRK")
	r.want(lookUp("EU"), api.ToolFailed, "a group of countries")
	for _, unknown := range []string{"ZZ", "all", "Atlantis"} {
		r.want(lookUp(unknown), api.ToolFailed, "lists no country")
	}

	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, `[{"message":[{"id":"105","key":"Service currently unavailable","value":"Try again later."}]}]`, "Service currently unavailable: Try again later."},
		{502, "<html>Bad gateway</html>", "status 502"},
		{200, "<html>Welcome</html>", "read the World Bank's answer"},
	} {
		r.handle(func(w http.ResponseWriter, _ *http.Request) { respondJSON(w, c.status, c.body) })
		r.want(lookUp("JP"), api.ToolFailed, c.want)
	}
}

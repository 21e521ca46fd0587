package install

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/host/internal/config"
)

// An Offer is a grant that a plugin asks for.
type Offer struct {
	// Text says all that it would allow.
	Text string `json:"text"`
	// Question, if there is one, asks for the folder or the database. Its author has no say in those.
	Question string `json:"-"`
	// Answer is the operator's. With none, nothing is granted.
	Answer string `json:"-"`

	path  []string
	grant func(answer string) any
}

// Kind is http, files, sql or state.
func (o *Offer) Kind() string { return o.path[0] }

// Offers lists what a manifest asks for that some settings do not grant.
func Offers(m *config.Manifest, has config.Plugin) (offers []*Offer) {
	for _, need := range m.Needs.HTTP {
		if !slices.ContainsFunc(has.HTTP, func(rule config.HTTPRule) bool { return requestsOf(rule) == requestsOf(need) }) {
			offers = append(offers, &Offer{Text: describeHTTP(need), path: []string{"http", config.End}, grant: func(string) any { return need.Place.JSON() }})
		}
	}
	for _, need := range m.Needs.Files {
		if !slices.ContainsFunc(has.Files, func(rule config.FileRule) bool { return rule.Mount == need.Mount }) {
			offers = append(offers, &Offer{Text: describeMount(need.Mount, need.Write), Question: "Which folder?", path: []string{"files", config.End},
				grant: func(folder string) any {
					return map[string]any{"path": folder, "mount": need.Mount, "write": need.Write}
				}})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Needs.SQL)) {
		statements := m.Place.At("needs", "sql", name).JSON("statements")
		database, granted := has.SQL[name]
		if !granted {
			offers = append(offers, &Offer{Text: fmt.Sprintf("the database %s, with the statements %s", name, statements), path: []string{"sql", name},
				Question: "Which one, as sqlite:FILE, or secret:NAME for a secret that holds its URL?", grant: func(dsn string) any {
					if secret, ok := strings.CutPrefix(dsn, "secret:"); ok {
						return map[string]any{"dsn": map[string]string{"secret": secret}, "statements": statements}
					}
					return map[string]any{"dsn": dsn, "statements": statements}
				}})
		}
		for _, key := range slices.Sorted(maps.Keys(m.Needs.SQL[name].Statements)) {
			if _, has := database.Statements[key]; granted && !has {
				statement := m.Needs.SQL[name].Statements[key].Place.JSON()
				offers = append(offers, &Offer{Text: fmt.Sprintf("the statement %s.%s: %s", name, key, statement),
					path: []string{"sql", name, "statements", key}, grant: func(string) any { return statement }})
			}
		}
	}
	if m.Needs.State && !has.State.Granted() {
		offers = append(offers, &Offer{Text: describeState, path: []string{"state"}, grant: func(string) any { return true }})
	}
	return offers
}

const describeState = "state, which lasts from one of a user's calls to the next"

func requestsOf(rule config.HTTPRule) string {
	return cmp.Or(strings.Join(rule.Methods, ", "), "GET, HEAD") + " " + rule.URL.String()
}

func describeHTTP(rule config.HTTPRule) string {
	parts := []string{requestsOf(rule)}
	say := func(holds bool, text string) {
		if holds {
			parts = append(parts, text)
		}
	}
	if rule.Secret != nil {
		say(true, "with your secret "+rule.Secret.Name)
	}
	say(rule.Capability, "with a capability that speaks for the user")
	say(rule.Private, "even at a private address")
	say(rule.Read, "even from a read tool")
	say(rule.Inbox, "into the inbox")
	for _, key := range []string{"tools", "fields", "max"} {
		say(rule.Place.JSON(key) != nil, fmt.Sprintf("with %s %s", key, rule.Place.JSON(key)))
	}
	return strings.Join(parts, ", ")
}

func describeMount(mount string, write bool) string {
	return fmt.Sprintf("a folder at %s, to %s", mount, map[bool]string{false: "read", true: "read and write"}[write])
}

// grantsOf says what a plugin's settings let it reach.
func grantsOf(settings config.Plugin) (grants []string) {
	for _, rule := range settings.HTTP {
		grants = append(grants, describeHTTP(rule))
	}
	for _, rule := range settings.Files {
		grants = append(grants, describeMount(rule.Mount, rule.Write)+": "+rule.Path.String())
	}
	for _, name := range slices.Sorted(maps.Keys(settings.SQL)) {
		grants = append(grants, "the database "+name)
	}
	if settings.State.Granted() {
		grants = append(grants, describeState)
	}
	return grants
}

// settings returns toolgate.yaml with the offers that were accepted.
func (p *Plan) settings() (text []byte, err error) {
	text = p.before.text
	insert := func(value any, path ...string) {
		encoded, encodeErr := json.Marshal(value, json.Deterministic(true))
		if err = errors.Join(err, encodeErr); err == nil {
			text, err = config.Insert(config.SettingsFile, text, append([]string{"plugins", p.Plugin}, path...), jsontext.Value(encoded))
		}
	}
	for _, key := range p.Config {
		insert(p.source.config[key], "config", key)
	}
	for _, offer := range p.Offers {
		if offer.Answer != "" {
			insert(offer.grant(offer.Answer), offer.path...)
		}
	}
	if len(text) > config.MaxYAMLBytes {
		return nil, fmt.Errorf("nothing was changed, since %s would be larger than the limit of %d bytes", config.SettingsFile, config.MaxYAMLBytes)
	}
	return text, err
}

package policy

import (
	"maps"
	"slices"

	"github.com/cedar-policy/cedar-go/types"
	schema "github.com/cedar-policy/cedar-go/x/exp/schema/resolved"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// checkResourceTypes refuses a type that nothing else knows, if it is near one that the facts have.
func checkResourceTypes(tools map[string]*registry.Tool, facts []*fact, declared *schema.Schema, report *config.Report) {
	known := map[string]bool{}
	for _, f := range facts {
		known[string(f.UID.Type)] = true
	}
	for name := range declared.Entities {
		known[string(name)] = true
	}
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		if r := tools[name].Resource; r != nil && !known[r.Type] {
			// With missing: empty, a type needs no facts.
			say := report.Errorf
			if r.Missing == "empty" {
				say = report.Warnf
			}
			if meant := config.Nearest(r.Type, maps.Keys(known)); meant != "" {
				say(r.Place.At("type"), "the facts have no %s; write %s, or declare the type in a .cedarschema", r.Type, meant)
			}
		}
	}
}

// checkSpellings refuses an id that no call can name, such as Blocked.Example
// for a lower-cased domain: whatever is said of it would silently not hold.
func checkSpellings(tools map[string]*registry.Tool, rules []*Rule, facts []*fact, report *config.Report) {
	// One tool stands for all that spell a type the same way.
	spellers := map[types.EntityType]map[string]*registry.Tool{}
	for _, tool := range tools {
		if tool.Resource != nil {
			t := tool.ResourceType()
			if spellers[t] == nil {
				spellers[t] = map[string]*registry.Tool{}
			}
			spellers[t][tool.Resource.As] = tool
		}
	}
	parents := map[types.EntityUID]bool{}
	for _, f := range facts {
		for parent := range f.Parents.All() {
			parents[parent] = true
		}
	}
	check := func(uid types.EntityUID, place func() config.Place) {
		var spellings []string
		for _, tool := range spellers[uid.Type] {
			spellings = append(spellings, tool.Spelling(string(uid.ID)))
		}
		if len(spellings) > 0 && !slices.Contains(spellings, string(uid.ID)) && !parents[uid] && !report.Full() {
			report.Errorf(place(), "no call names %v, because ids of its type are normalised; write it as %q", uid, slices.Min(spellings))
		}
	}
	for _, f := range facts {
		check(f.UID, f.place)
	}
	for _, r := range rules {
		anchor, _ := r.anchor()
		for _, uid := range append([]types.EntityUID{anchor}, r.mentions...) {
			check(uid, func() config.Place { return r.findText(uid.ID) })
		}
	}
}

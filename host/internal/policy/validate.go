package policy

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	schema "github.com/cedar-policy/cedar-go/x/exp/schema/resolved"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

func (s *Set) validate(rules []*Rule, report *config.Report) {
	for _, r := range rules {
		s.warnOfAbsentActions(r, report)
		if scope, ok := r.tree().Action.(ast.ScopeTypeEq); ok && s.tools[string(scope.Entity.ID)] == nil {
			if _, isGroup := s.actions[scope.Entity]; isGroup {
				report.Errorf(r.place, `%v is a group, which no call equals; write "action in %[1]v"`, scope.Entity)
				continue
			}
		}
		if !r.applies {
			continue
		}
		err := s.validator.Policy("", r.tree())
		if err == nil {
			continue
		}
		for fault := range strings.SplitSeq(err.Error(), "\n") {
			// Removing a plugin can leave a rule with no tool for its resource.
			if strings.Contains(fault, "unable to find an applicable action") {
				report.Warnf(r.place, "rule %s never matches: none of its tools has such a principal and resource", r.ID)
			} else {
				report.Errorf(r.place, "rule %s: %s%s", r.ID, fault, s.advice(fault))
			}
		}
	}
}

func (s *Set) warnOfAbsentActions(r *Rule, report *config.Report) {
	for _, uid := range slices.Concat(r.actions(), r.mentions) {
		if _, present := s.actions[uid]; present || uid.Type != actionType && !slices.Contains(r.actions(), uid) {
			continue
		}
		var names []string
		for known := range s.actions {
			names = append(names, string(known.ID))
		}
		report.Warnf(r.place, "rule %s names %v, which no plugin has%s", r.ID, uid, config.Suggest(string(uid.ID), slices.Values(names)))
	}
}

// checkSpellings refuses an id that no call can name, such as Blocked.Example
// for a lower-cased domain: whatever is said of it would silently not hold.
func checkSpellings(tools map[string]*registry.Tool, rules []*Rule, facts []*fact, report *config.Report) {
	// One tool stands for all that spell a type the same way.
	spellers := map[types.EntityType]map[string]*registry.Tool{}
	for _, tool := range tools {
		if tool.Resource != nil {
			t := types.EntityType(tool.Resource.Type)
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
			check(uid, func() config.Place { return r.place })
		}
	}
}

var quotedName = regexp.MustCompile("`([^`]+)`")

// advice adds the likely fix to one of the validator's messages.
func (s *Set) advice(fault string) string {
	match := quotedName.FindStringSubmatch(fault)
	if match == nil {
		return ""
	}
	name := match[1][strings.LastIndexByte(match[1], '.')+1:]
	names := map[string]bool{}
	switch {
	case strings.Contains(fault, "optional attribute"):
		return `; test for it first, as in "... has ` + name + ` && ..."`
	case strings.Contains(fault, "unrecognized entity type"):
		for known := range s.schema.Entities {
			names[string(known)] = true
		}
		return config.Choices(name, slices.Sorted(maps.Keys(names)))
	case !strings.Contains(fault, "not found"):
		return ""
	}
	for _, entity := range s.schema.Entities {
		attributeNames(entity.Shape, names)
	}
	for _, a := range s.schema.Actions {
		if a.AppliesTo != nil {
			attributeNames(a.AppliesTo.Context, names)
		}
	}
	if suggestion := config.Suggest(name, maps.Keys(names)); suggestion != "" && !names[name] {
		return suggestion
	}
	return `; narrow the rule to the tools and entities that have it, or test with "has" first`
}

func attributeNames(record schema.RecordType, names map[string]bool) {
	for name, attribute := range record {
		names[string(name)] = true
		if inner, ok := attribute.Type.(schema.RecordType); ok {
			attributeNames(inner, names)
		}
	}
}

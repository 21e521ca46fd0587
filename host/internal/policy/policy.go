// Package policy decides calls by Cedar. It does no I/O after loading: facts,
// the time, labels and usage come in as values.
package policy

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/schema/resolved"
	"github.com/cedar-policy/cedar-go/x/exp/schema/validate"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// The entity types that the host itself uses.
const (
	userType   = "User"
	groupType  = "Group"
	agentType  = "Agent"
	actionType = "Action"
)

// A File is one of the security team's files.
type File struct {
	Name    string
	Content []byte
}

// Source is everything that a Set is made from.
type Source struct {
	Policies, Schemas, Entities []File
	Tools                       map[string]*registry.Tool
	// ResourceTypes are those named in the settings, for absent tools too.
	ResourceTypes []string
	// Ceded are the types that will be left to a resolver, and so need not fit in the files.
	Ceded []string
	// Counters name the members of context.usage.
	Counters []string
	// Zone is that of context.local.
	Zone config.Zone
	// TenantClaim is where the settings map a claim to the tenant, if they do.
	TenantClaim *config.Place
}

// A Set is validated policies, indexed for the tools that they govern.
type Set struct {
	// Digest names the policies' text.
	Digest string
	// Facts are the entities in the workspace's files.
	Facts types.EntityMap

	// declared is the part of schema that .cedarschema files give.
	schema, declared *resolved.Schema
	validator        *validate.Validator
	// actions holds the tools and their groups. Cedar finds an action's groups
	// among the entities, not in the schema.
	actions  types.EntityMap
	tools    map[string]*governed
	counters []string
	zone     config.Zone
	rules    []*Rule
	// ruleless are the files that are empty, as a failed save leaves one.
	ruleless []string
	// given are the labels that tools and facts have.
	given []string
	// pathTypes are those of the resources that are paths.
	pathTypes map[types.EntityType]bool
}

// Rules returns all rules, in the order of their files.
func (s *Set) Rules() []*Rule { return s.rules }

// Load parses and validates the source. The Set is usable only if report has no error.
func Load(source Source, report *config.Report) *Set {
	s := &Set{actions: actionEntities(source.Tools), counters: source.Counters, zone: source.Zone}
	s.pathTypes = map[types.EntityType]bool{}
	for _, tool := range source.Tools {
		if tool.Resource != nil && tool.Resource.As == "path" {
			s.pathTypes[tool.ResourceType()] = true
		}
	}
	for _, file := range source.Policies {
		if len(bytes.TrimSpace(file.Content)) == 0 {
			s.ruleless = append(s.ruleless, file.Name)
		}
	}
	rules := parseRules(source.Policies, report)
	facts := parseFacts(source.Entities, report)
	declared := parseSchemas(source.Schemas, report)
	if report.Err() == nil {
		checkResourceTypes(source.Tools, facts, declared, report)
	}
	if report.Err() != nil {
		return s
	}
	s.schema, s.declared = generateSchema(source, s.actions, rules, declared, facts, report), declared
	for t := range s.pathTypes {
		if entity, ok := s.schema.Entities[t]; ok && !slices.Contains(entity.ParentTypes, t) {
			entity.ParentTypes = append(slices.Clip(entity.ParentTypes), t)
			s.schema.Entities[t] = entity
		}
	}
	s.validator = validate.New(s.schema, validate.WithStrict())
	s.Facts = s.adopt(facts, source.Ceded, report)
	s.rules, s.tools = rules, index(rules, source.Tools, s.actions)
	s.validate(rules, report)
	checkSpellings(source.Tools, rules, facts, report)
	s.given = checkLabels(source, rules, facts, report)

	digests := make([]string, len(rules))
	for i, r := range rules {
		digests[i] = r.Digest
	}
	slices.Sort(digests)
	s.Digest = capabilities.Digest([]byte(strings.Join(digests, "\n")))
	return s
}

// User returns the principal that stands for a user.
func User(id string) types.EntityUID { return cedar.NewEntityUID(userType, cedar.String(id)) }

// Group returns the entity that stands for a group.
func Group(name string) types.EntityUID { return cedar.NewEntityUID(groupType, cedar.String(name)) }

func agent(id string) types.EntityUID { return cedar.NewEntityUID(agentType, cedar.String(id)) }

func action[Name ~string](name Name) types.EntityUID {
	return cedar.NewEntityUID(actionType, cedar.String(name))
}

func actionEntities(tools map[string]*registry.Tool) types.EntityMap {
	entities := types.EntityMap{}
	add := func(uid types.EntityUID, parents ...types.EntityUID) {
		entities[uid] = types.Entity{UID: uid, Parents: types.NewEntityUIDSet(parents...)}
	}
	add(action(api.Read))
	add(action(api.Write))
	add(action(api.Destructive), action(api.Write))
	for name, tool := range tools {
		plugin := action("plugin:" + tool.Plugin)
		add(plugin)
		add(action(name), action(tool.Effect), plugin)
	}
	return entities
}

// lineage returns an entity and all of its ancestors.
func lineage(facts types.EntityGetter, uid types.EntityUID) []types.EntityUID {
	found, seen := []types.EntityUID{uid}, map[types.EntityUID]bool{uid: true}
	for i := 0; i < len(found); i++ {
		entity, _ := facts.Get(found[i])
		for parent := range entity.Parents.All() {
			if !seen[parent] {
				found, seen[parent] = append(found, parent), true
			}
		}
	}
	return found
}

// Names lists the ids of a type that the files' facts have, and those that a rule names.
func (s *Set) Names(entityType string) []string {
	ids := s.ids(types.EntityType(entityType))
	for _, r := range s.rules {
		for _, uid := range append(r.named(), Group(r.Group)) {
			if string(uid.Type) == entityType && uid.ID != "" {
				ids[string(uid.ID)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

// Scopes lists those that a tool needs, or a rule looks for by name. all is false if a rule may look for others.
func (s *Set) Scopes() (scopes []string, all bool) {
	all = true
	for _, g := range s.tools {
		scopes = append(scopes, g.Scope)
	}
	for _, r := range s.rules {
		sought := r.sought("scopes")
		scopes, all = append(scopes, sought...), all && (sought != nil || r.reads.child("scopes") == nil)
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(scopes))), func(scope string) bool { return scope == "" }), all
}

// InGroup reports whether a user belongs to a group, directly or not.
func InGroup(facts types.EntityGetter, user, group string) bool {
	return slices.Contains(lineage(facts, User(user)), Group(group))
}

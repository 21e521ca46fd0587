package policy

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	schema "github.com/cedar-policy/cedar-go/x/exp/schema/resolved"
	"github.com/cedar-policy/cedar-go/x/exp/schema/validate"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

func (s *Set) validate(rules []*Rule, report *config.Report) {
	groups := s.ids(groupType)
	for _, r := range rules {
		s.warnOfAbsentActions(r, report)
		anchor, _ := r.anchor()
		if g := s.tools[string(anchor.ID)]; anchor.Type == registry.ToolType && g != nil && g.Resource != nil {
			report.Errorf(r.findText(anchor.ID), "%s never matches, as that tool's resource is a %s; write action == %v", r.name(), g.Resource.Type, g.action)
			continue
		}
		if group := Group(r.Group); r.Group != "" && !groups[r.Group] {
			report.Warnf(r.findAnnotation(string(api.Escalate)), "%v is not in the workspace's facts, so perhaps nobody can answer%s", group, config.Suggest(r.Group, maps.Keys(groups)))
		}
		if scope, ok := r.tree().Action.(ast.ScopeTypeEq); ok && s.tools[string(scope.Entity.ID)] == nil {
			if _, isGroup := s.actions[scope.Entity]; isGroup {
				report.Errorf(r.findText(scope.Entity.ID), `%v is a group, which no call equals; write "action in %[1]v"`, scope.Entity)
				continue
			}
		}
		if !r.applies() {
			continue
		}
		validator := s.validatorFor(r)
		err := validator.Policy("", r.tree())
		if err == nil {
			continue
		}
		// A rule for many tools has the same fault for each.
		faults, told := strings.Split(err.Error(), "\n"), map[string]bool{}
		for _, fault := range faults {
			kind := forTool.ReplaceAllString(fault, "")
			switch {
			case told[kind] || report.Full():
			// Removing a plugin can leave a rule with no tool for its resource.
			case strings.Contains(fault, "unable to find an applicable action"):
				report.Warnf(r.place, `%s never matches: none of its tools has such a principal and resource; the principal is a User, and is "in" a Group`, r.name())
			default:
				report.Errorf(r.findFault(validator, fault), "%s: %s%s", r.name(), strings.ReplaceAll(fault, "__cedar::internal::", ""), s.advice(r, fault))
			}
			told[kind] = true
		}
	}
}

var forTool = regexp.MustCompile(` for Action::"[^"]*"`)

// ids returns those of a type that the facts have, or have as a parent.
func (s *Set) ids(t types.EntityType) map[string]bool {
	ids := map[string]bool{}
	for uid, entity := range s.Facts {
		for _, uid := range append(entity.Parents.Slice(), uid) {
			if uid.Type == t {
				ids[string(uid.ID)] = true
			}
		}
	}
	return ids
}

// validatorFor knows only the actions that concern a rule. Cedar's would go through all of them for each rule.
func (s *Set) validatorFor(r *Rule) *validate.Validator {
	narrow, concern := *s.schema, slices.Concat(r.actions(), r.mentions)
	for g := range r.tools {
		concern = append(concern, g.action)
	}
	// For many, making one costs more than it saves.
	if r.actions() == nil || len(concern) > 50 {
		return s.validator
	}
	narrow.Actions = map[types.EntityUID]schema.Action{}
	for _, start := range concern {
		for _, uid := range lineage(s.actions, start) {
			if a, known := s.schema.Actions[uid]; known {
				narrow.Actions[uid] = a
			}
		}
	}
	return validate.New(&narrow, validate.WithStrict())
}

// findFault adds one condition at a time, until the validator has this fault.
func (r *Rule) findFault(validator *validate.Validator, fault string) config.Place {
	word := faultyName(fault)
	shorter := *r.tree()
	shorter.Conditions = nil
	has := func() bool { return strings.Contains(fmt.Sprint(validator.Policy("", &shorter)), fault) }
	if !has() {
		var all ast.Node
		for i, t := range r.conditions() {
			if i == 0 {
				all = t.positive()
			} else {
				all = all.And(t.positive())
			}
			if shorter.Conditions = []ast.ConditionType{{Condition: ast.ConditionWhen, Body: all.AsIsNode()}}; has() {
				return r.findIn(i, word)
			}
		}
	}
	return r.findWord(word)
}

// faultyName is the first name that a message of the validator's quotes, or "".
func faultyName(fault string) string {
	if match := quotedName.FindStringSubmatch(fault); match != nil {
		return match[1][strings.LastIndexByte(match[1], '.')+1:]
	}
	return ""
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
		report.Warnf(r.findText(uid.ID), "%s names %v, which no plugin has%s", r.name(), uid, config.Suggest(string(uid.ID), slices.Values(names)))
	}
}

var quotedName = regexp.MustCompile("`([^`]+)`")

const decimalAdvice = `compare a decimal as in .greaterThan(decimal("500.0"))`

var typeAdvice = []struct {
	fault  *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`AnyEntity`), `"in" is for entities, so for text write ["a", "b"].contains(x)`},
	{regexp.MustCompile(`expected Set.* but saw String`), `match text as in like "*part*"`},
	{regexp.MustCompile(`(saw|expected|types|and) decimal|decimal value`), decimalAdvice},
	{regexp.MustCompile(`duration`), `write a duration as in duration("17h30m")`},
	{regexp.MustCompile(`(?:types|and) Agent`), `write an agent as in Agent::"name"`},
}

// advice adds the likely fix to one of the validator's messages.
func (s *Set) advice(r *Rule, fault string) string {
	for _, known := range typeAdvice {
		if known.fault.MatchString(fault) {
			return "; " + known.advice
		}
	}
	name := faultyName(fault)
	if name == "" {
		return ""
	}
	names := map[string]bool{}
	switch {
	case strings.Contains(fault, "optional attribute"):
		return `; test for it first, as in "... has ` + name + ` && ..."` + s.lacking(name, fault) + `; Cedar sees such a test only before && in the same braces, so to cover absence use unless`
	case strings.Contains(fault, "unrecognized entity type"):
		for known := range s.schema.Entities {
			names[string(known)] = true
		}
		return config.Choices(name, slices.Sorted(maps.Keys(names)))
	case !strings.Contains(fault, "not found"):
		return ""
	case r.reads.readsAt("local", name):
		return config.Choices(name, []string{"date", "time", "weekday"})
	case r.reads.readsAt("usage", name):
		return cmp.Or(config.Suggest(name, slices.Values(s.counters)), "; declare the counter under usage in "+config.SettingsFile)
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

// lacking names a fact that makes an attribute optional, since it may have a misspelling.
func (s *Set) lacking(attribute, fault string) string {
	var without []string
	for uid, entity := range s.Facts {
		if _, has := entity.Attributes.Get(types.String(attribute)); !has && strings.Contains(fault, "`"+string(uid.Type)+"`") {
			without = append(without, uid.String())
		}
	}
	if len(without) == 0 {
		return ""
	}
	return ", or give it to " + slices.Min(without) + " and any other entity that lacks it"
}

func attributeNames(record schema.RecordType, names map[string]bool) {
	for name, attribute := range record {
		names[string(name)] = true
		if inner, ok := attribute.Type.(schema.RecordType); ok {
			attributeNames(inner, names)
		}
	}
}

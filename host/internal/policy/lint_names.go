package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	schema "github.com/cedar-policy/cedar-go/x/exp/schema/resolved"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// idsOf returns the ids that are known of a type, and whether no call can have another.
func (l *linter) idsOf(t types.EntityType, r *Rule) (ids *Vocabulary, all bool) {
	if l.known[t] == nil {
		more := map[types.EntityType][]string{groupType: l.Groups, agentType: l.Agents, registry.ToolType: slices.Collect(maps.Keys(l.tools))}[t]
		l.known[t] = VocabularyOf(maps.Keys(l.ids(t)), slices.Values(more))
	}
	switch {
	case t == registry.ToolType:
		return l.known[t], true
	case t == userType || t == agentType || l.pathTypes[t] || slices.Contains(l.Live, string(t)):
		return l.known[t], false
	case t == groupType:
		return l.known[t], !l.AnyGroup && !slices.Contains(l.Live, userType)
	}
	_, isEnum := l.schema.Enums[t]
	return l.known[t], !isEnum && !some(r.tools, func(g *governed) bool { return g.ResourceType() == t && g.Resource.Missing == "empty" })
}

func (l *linter) checkEntities(r *Rule) {
	told := map[types.EntityUID]bool{}
	for _, uid := range r.named() {
		id := string(uid.ID)
		ids, all := l.idsOf(uid.Type, r)
		if uid.Type == actionType || told[uid] || ids.Has(id) {
			continue
		}
		told[uid] = true
		advice := ids.Mistyped(id)
		switch {
		case advice != "":
		case strings.Contains(id, "*"):
			advice = `; * is plain text in an id, so write "resource in" a folder or another parent`
		case uid.Type == agentType:
			advice = l.namedAgents.Mistyped(id)
		case all:
			advice = "; correct it, or add it to entities.json"
		}
		if advice != "" {
			l.report.Warnf(r.findText(uid.ID), "%s names %v, which the workspace does not have%s", r.name(), uid, advice)
		}
	}
	for _, label := range r.sought("labels") {
		if l.Live == nil && !slices.Contains(l.given, label) {
			l.report.Warnf(r.findText(types.String(label)), "%s looks for the label %q, which nothing has; give it to a tool in %s", r.name(), label, config.SettingsFile)
		}
	}
	// Loading has spoken of a group that is not there at all.
	if groups, _ := l.idsOf(groupType, r); r.Group != "" && l.members != nil && groups.Has(r.Group) && !l.members[Group(r.Group)] {
		l.report.Warnf(r.findAnnotation(string(api.Escalate)), "nobody is in %v, so nobody can answer; check the parents in entities.json", Group(r.Group))
	}
}

// typeOf follows a path of attributes, in a call of one tool. It returns nil for anything else.
func (s *Set) typeOf(n ast.IsNode, g *governed) schema.IsType {
	switch n := n.(type) {
	case ast.NodeTypeVariable:
		return map[types.String]schema.IsType{
			"principal": schema.EntityType(userType), "resource": schema.EntityType(g.ResourceType()), "context": s.schema.Actions[g.action].AppliesTo.Context,
		}[n.Name]
	case ast.NodeValue:
		if uid, ok := n.Value.(types.EntityUID); ok {
			return schema.EntityType(uid.Type)
		}
	case ast.NodeTypeAccess:
		return s.attributesOf(s.typeOf(n.Arg, g))[n.Value].Type
	}
	return nil
}

func (s *Set) attributesOf(t schema.IsType) schema.RecordType {
	if entity, ok := t.(schema.EntityType); ok {
		return s.schema.Entities[types.EntityType(entity)].Shape
	}
	record, _ := t.(schema.RecordType)
	return record
}

// argumentPath is contextPath, from context.input on.
func argumentPath(n ast.IsNode) ([]string, bool) {
	if path, ok := contextPath(n); ok && len(path) > 0 && path[0] == "input" {
		return path[1:], true
	}
	return nil, false
}

// shapeAt returns nil for an argument that the tool does not describe.
func (g *governed) shapeAt(path []string) *registry.Shape {
	shape := g.Shape
	for _, key := range path {
		if shape != nil {
			shape = shape.Child(key)
		}
	}
	return shape
}

func (l *linter) checkNames(r *Rule) {
	for i, t := range r.conditions() {
		ast.Inspect(ast.NewNode(t.node), func(n ast.IsNode) bool {
			switch n := n.(type) {
			case ast.NodeTypeHas:
				l.checkHas(r, i, n)
			case ast.NodeTypeEquals, ast.NodeTypeNotEquals, ast.NodeTypeContains, ast.NodeTypeContainsAll, ast.NodeTypeContainsAny:
				sides := operands(n)
				l.checkValues(r, sides[0], sides[1])
				l.checkValues(r, sides[1], sides[0])
				l.checkTypes(r, n, sides)
			case ast.NodeTypeAccess:
				l.checkRaw(r, i, n)
			}
			return true
		})
	}
}

// checkTypes finds two entities that can never be equal.
func (l *linter) checkTypes(r *Rule, n ast.IsNode, sides []ast.IsNode) {
	_, equal := n.(ast.NodeTypeEquals)
	if _, unequal := n.(ast.NodeTypeNotEquals); !equal && !unequal || some(r.tools, func(g *governed) bool {
		left, isEntity := l.typeOf(sides[0], g).(schema.EntityType)
		right, alsoEntity := l.typeOf(sides[1], g).(schema.EntityType)
		return !isEntity || !alsoEntity || left == right
	}) {
		return
	}
	l.report.Warnf(r.findWord(map[bool]string{true: "==", false: "!="}[equal]), `%s: %s and %s are of different types, so are never equal; for a member, write "in"`, r.name(), textOf(sides[0]), textOf(sides[1]))
}

// checkRaw finds a test of an argument as the caller spelled it, where the resource has its one spelling.
func (l *linter) checkRaw(r *Rule, nth int, access ast.NodeTypeAccess) {
	path, _ := argumentPath(access)
	name := strings.Join(path, ".")
	for g := range r.tools {
		if g.Resource != nil && g.Resource.As != "" && slices.ContainsFunc(g.Resource.ID, func(id config.Template) bool { return slices.Contains(id.Names, name) }) {
			l.report.Warnf(r.findIn(nth, string(access.Value)), `%s reads %q as the caller spelled it, and another spelling avoids it; test the resource, as in "resource in %s::..."`, r.name(), name, g.Resource.Type)
			return
		}
	}
}

// checkHas finds a test that is always false, which Cedar's validator takes as a reason to check no further.
func (l *linter) checkHas(r *Rule, nth int, has ast.NodeTypeHas) {
	names, name := map[string]bool{}, string(has.Value)
	path, isArgument := argumentPath(has.Arg)
	if some(r.tools, func(g *governed) bool {
		if isArgument {
			shape := g.shapeAt(path)
			if shape != nil {
				for known := range shape.Names() {
					names[known] = true
				}
			}
			return shape == nil && len(path) > 0 && g.Shape.Allows(path[0]) || shape != nil && shape.Allows(name)
		}
		t := l.typeOf(has.Arg, g)
		for known := range l.attributesOf(t) {
			names[string(known)] = true
		}
		return names[name] || t == nil
	}) {
		return
	}
	fix := "; correct it or, if some will have it later, declare it in a .cedarschema"
	if _, inContext := contextPath(has.Arg); inContext {
		fix = config.Choices(name, slices.Sorted(maps.Keys(names)))
	}
	l.report.Warnf(r.findIn(nth, name), "%s: %s never has %q%s", r.name(), textOf(has.Arg), name, cmp.Or(config.Suggest(name, maps.Keys(names)), fix))
}

type attribute struct {
	of   schema.EntityType
	name types.String
}

// checkValues looks at the texts that a path is compared with.
func (l *linter) checkValues(r *Rule, path, other ast.IsNode) {
	value, fixed := constant(other)
	access, isPath := path.(ast.NodeTypeAccess)
	if !fixed || !isPath {
		return
	}
	for _, text := range textsIn(value) {
		if advice := l.adviseOn(r, access, text); advice != "" {
			l.report.Warnf(r.findText(types.String(text)), "%s: %s is never %q in this workspace%s", r.name(), textOf(path), text, advice)
		}
	}
}

// adviseOn returns "" unless a path surely cannot have a text, or has one that is nearly the same.
func (l *linter) adviseOn(r *Rule, access ast.NodeTypeAccess, text string) string {
	var only []string
	switch argument, isArgument := argumentPath(access); {
	case textOf(access) == "context.local.date":
		if _, err := time.Parse(time.DateOnly, text); err != nil {
			return `; write a date as in "2030-12-25"`
		}
	case textOf(access) == "context.local.weekday":
		for day := range time.Weekday(7) {
			only = append(only, weekdayName(day))
		}
	case textOf(access) == "context.scopes":
		if !l.scopes.Has(text) {
			return l.scopes.Mistyped(text)
		}
	case isArgument:
		for g := range r.tools {
			shape := g.shapeAt(argument)
			if shape != nil && shape.Items != nil {
				shape = shape.Items
			}
			if shape == nil {
				continue
			} else if shape.Enum == nil {
				return ""
			}
			for _, value := range shape.Enum {
				only = append(only, fmt.Sprint(value))
			}
		}
	default:
		for g := range r.tools {
			if owner, ok := l.typeOf(access.Arg, g).(schema.EntityType); ok && !l.factValues(attribute{owner, access.Value}).Has(text) {
				return l.factValues(attribute{owner, access.Value}).Mistyped(text)
			}
		}
	}
	if only == nil || slices.Contains(only, text) {
		return ""
	}
	return config.Choices(text, slices.Compact(slices.Sorted(slices.Values(only))))
}

func (l *linter) factValues(a attribute) *Vocabulary {
	if l.values[a] == nil {
		var texts []string
		for uid, entity := range l.Facts {
			if value, has := entity.Attributes.Get(a.name); has && uid.Type == types.EntityType(a.of) {
				texts = append(texts, textsIn(value)...)
			}
		}
		l.values[a] = VocabularyOf(slices.Values(texts))
	}
	return l.values[a]
}

// textsIn returns a text, or those in a set.
func textsIn(value types.Value) (texts []string) {
	switch value := value.(type) {
	case types.String:
		return []string{string(value)}
	case types.Set:
		for item := range value.All() {
			texts = append(texts, textsIn(item)...)
		}
	}
	slices.Sort(texts)
	return texts
}

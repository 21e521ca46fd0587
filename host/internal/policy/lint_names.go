package policy

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	schema "github.com/cedar-policy/cedar-go/x/exp/schema/resolved"
	"golang.org/x/text/unicode/norm"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// mistyped suggests the name that word is surely a slip for, or returns "".
func mistyped(word string, names map[string]bool) string {
	for _, form := range []norm.Form{norm.NFC, norm.NFD} {
		if other := form.String(word); other != word && names[other] {
			return fmt.Sprintf("; its accents are encoded otherwise than in %+q", other)
		}
	}
	if near := config.Nearest(word, maps.Keys(names)); near != "" && slip(strings.ToLower(word), strings.ToLower(near)) {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	return ""
}

// idsOf returns the ids that are known of a type, and whether no call can have another.
func (l *linter) idsOf(t types.EntityType, r *Rule) (ids map[string]bool, all bool) {
	if l.known[t] == nil {
		l.known[t] = l.ids(t)
		for _, name := range map[types.EntityType][]string{groupType: l.Groups, agentType: l.Agents, registry.ToolType: slices.Collect(maps.Keys(l.tools))}[t] {
			l.known[t][name] = true
		}
	}
	switch {
	case t == registry.ToolType:
		return l.known[t], true
	case t == userType || t == agentType || slices.Contains(l.Live, string(t)):
		return l.known[t], false
	case t == groupType:
		return l.known[t], !l.AnyGroup && !slices.Contains(l.Live, userType)
	}
	_, isEnum := l.schema.Enums[t]
	return l.known[t], !isEnum && !some(r.tools, func(g *governed) bool { return g.ResourceType() == t && g.Resource.Missing == "empty" })
}

func (l *linter) checkEntities(r *Rule) {
	named := r.named()
	for i, uid := range named {
		if uid.Type == actionType || slices.Index(named, uid) < i {
			continue
		}
		id := string(uid.ID)
		ids, all := l.idsOf(uid.Type, r)
		if ids[id] {
			continue
		}
		advice := mistyped(id, ids)
		if all {
			advice = cmp.Or(advice, config.Suggest(id, maps.Keys(ids)), map[bool]string{true: "; correct it, or remove it", false: "; correct it, or add it to entities.json"}[uid.Type == registry.ToolType])
		}
		if advice != "" {
			l.report.Warnf(r.findText(uid.ID), "%s names %v, which the workspace does not have%s", r.name(), uid, advice)
		}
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
			}
			return true
		})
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
				maps.Insert(names, allTrue(shape.Names()))
			}
			// An argument that only other tools have is no reason to stop looking.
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

func allTrue(names iter.Seq[string]) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) { some(names, func(name string) bool { return !yield(name, true) }) }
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
	known, all := l.valuesOf(r, access)
	for _, text := range textsIn(value) {
		if known[text] {
			continue
		}
		if all {
			l.report.Warnf(r.findText(types.String(text)), "%s: %s is never %q%s", r.name(), textOf(path), text, config.Choices(text, slices.Sorted(maps.Keys(known))))
		} else if advice := mistyped(text, known); advice != "" {
			l.report.Warnf(r.findText(types.String(text)), "%s: nothing in the workspace has %q for %s%s", r.name(), text, textOf(path), advice)
		}
	}
}

// valuesOf returns the texts that a path is known to have, and whether it can have no other.
func (l *linter) valuesOf(r *Rule, access ast.NodeTypeAccess) (known map[string]bool, all bool) {
	known = map[string]bool{}
	switch argument, isArgument := argumentPath(access); {
	case textOf(access) == "context.local.weekday":
		for day := range time.Weekday(7) {
			known[weekdayName(day)] = true
		}
		return known, true
	case textOf(access) == "context.scopes":
		for _, g := range l.tools {
			known[g.Scope] = true
		}
	case isArgument:
		all = !some(r.tools, func(g *governed) bool {
			shape := g.shapeAt(argument)
			if shape != nil && shape.Items != nil {
				shape = shape.Items
			}
			for _, value := range cmp.Or(shape, &registry.Shape{}).Enum {
				known[fmt.Sprint(value)] = true
			}
			return shape != nil && shape.Enum == nil
		}) && len(known) > 0
	default:
		for g := range r.tools {
			if owner, ok := l.typeOf(access.Arg, g).(schema.EntityType); ok {
				return l.factValues(attribute{owner, access.Value}), false
			}
		}
	}
	return known, all
}

func (l *linter) factValues(a attribute) map[string]bool {
	if l.values[a] == nil {
		l.values[a] = map[string]bool{}
		for uid, entity := range l.Facts {
			if value, has := entity.Attributes.Get(a.name); has && uid.Type == types.EntityType(a.of) {
				maps.Insert(l.values[a], allTrue(slices.Values(textsIn(value))))
			}
		}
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

package policy

import (
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	text "github.com/cedar-policy/cedar-go/x/exp/schema"
	written "github.com/cedar-policy/cedar-go/x/exp/schema/ast"
	schema "github.com/cedar-policy/cedar-go/x/exp/schema/resolved"
)

// Schema returns the schema that the rules were validated against, in a form that Cedar can write.
func (s *Set) Schema() *text.Schema {
	spaces := written.Namespaces{}
	spaceOf := func(t types.EntityType) (written.Namespace, written.Ident) {
		path, name := "", string(t)
		if i := strings.LastIndex(name, "::"); i >= 0 {
			path, name = name[:i], name[i+len("::"):]
		}
		if _, made := spaces[types.Path(path)]; !made {
			spaces[types.Path(path)] = written.Namespace{Entities: written.Entities{}, Enums: written.Enums{}}
		}
		return spaces[types.Path(path)], written.Ident(name)
	}
	for t, entity := range s.schema.Entities {
		space, name := spaceOf(t)
		one := written.Entity{Annotations: written.Annotations(entity.Annotations), ParentTypes: typeRefs(entity.ParentTypes), Tags: writtenType(entity.Tags)}
		if len(entity.Shape) > 0 {
			one.Shape, _ = writtenType(entity.Shape).(written.RecordType)
		}
		space.Entities[name] = one
	}
	for t, enum := range s.schema.Enums {
		one := written.Enum{Annotations: written.Annotations(enum.Annotations)}
		for _, uid := range enum.Values {
			one.Values = append(one.Values, uid.ID)
		}
		space, name := spaceOf(t)
		space.Enums[name] = one
	}
	whole := &written.Schema{Entities: spaces[""].Entities, Enums: spaces[""].Enums, Actions: written.Actions{}, Namespaces: spaces}
	delete(spaces, "")
	for uid, a := range s.schema.Actions {
		var one written.Action
		for _, parent := range slices.SortedFunc(a.Entity.Parents.All(), func(a, b types.EntityUID) int { return strings.Compare(string(a.ID), string(b.ID)) }) {
			one.Parents = append(one.Parents, written.ParentRefFromID(parent.ID))
		}
		if to := a.AppliesTo; to != nil {
			one.AppliesTo = &written.AppliesTo{Principals: typeRefs(to.Principals), Resources: typeRefs(to.Resources), Context: writtenType(to.Context)}
		}
		whole.Actions[uid.ID] = one
	}
	return text.NewSchemaFromAST(whole)
}

func typeRefs(names []types.EntityType) (refs []written.EntityTypeRef) {
	for _, name := range slices.Sorted(slices.Values(names)) {
		refs = append(refs, written.EntityType(name))
	}
	return refs
}

func writtenType(t schema.IsType) written.IsType {
	switch t := t.(type) {
	case schema.StringType:
		return written.String()
	case schema.LongType:
		return written.Long()
	case schema.BoolType:
		return written.Bool()
	case schema.ExtensionType:
		return written.ExtensionType(t)
	case schema.EntityType:
		return written.EntityType(types.EntityType(t))
	case schema.SetType:
		return written.Set(writtenType(t.Element))
	case schema.RecordType:
		record := written.RecordType{}
		for name, a := range t {
			record[name] = written.Attribute{Type: writtenType(a.Type), Optional: a.Optional, Annotations: written.Annotations(a.Annotations)}
		}
		return record
	}
	return nil
}

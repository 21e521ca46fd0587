package policy

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/cedar-policy/cedar-go/types"
	text "github.com/cedar-policy/cedar-go/x/exp/schema"
	schema "github.com/cedar-policy/cedar-go/x/exp/schema/resolved"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// parseSchemas reads the entity types that .cedarschema files declare.
func parseSchemas(files []File, report *config.Report) *schema.Schema {
	var all [][]byte
	for _, file := range files {
		var one text.Schema
		if err := one.UnmarshalCedar(file.Content); err != nil {
			report.Add(syntaxError(file, err))
			return nil
		}
		all = append(all, file.Content)
	}
	var whole text.Schema
	var declared *schema.Schema
	err := whole.UnmarshalCedar(bytes.Join(all, []byte("\n")))
	if err == nil {
		declared, err = whole.Resolve()
	}
	if err != nil {
		report.Errorf(config.Place{File: files[len(files)-1].Name}, "%v; declare each type that the schema uses, once", err)
	}
	return declared
}

// generateSchema describes the workspace to Cedar's validator. A declared type
// stands as it is, and any other is inferred from the facts.
func generateSchema(source Source, actions types.EntityMap, rules []*Rule, declared *schema.Schema, facts []*fact, report *config.Report) *schema.Schema {
	s := &schema.Schema{Entities: map[types.EntityType]schema.Entity{}, Enums: declared.Enums, Actions: map[types.EntityUID]schema.Action{}}
	mention := func(t types.EntityType) {
		_, isEnum := s.Enums[t]
		if _, known := s.Entities[t]; !known && !isEnum {
			s.Entities[t] = schema.Entity{Name: t}
		}
	}
	for _, f := range facts {
		_, isDeclared := declared.Entities[f.UID.Type]
		if _, isEnum := s.Enums[f.UID.Type]; isDeclared || isEnum {
			continue
		}
		if err := infer(s.Entities, f.Entity); err != nil {
			report.Errorf(f.place(), "%v: %v; give it one type in every %s", f.UID, err, f.UID.Type)
			break
		}
	}
	for name, entity := range s.Entities {
		entity.Shape, _ = settle(entity.Shape).(schema.RecordType)
		entity.Tags = settle(entity.Tags)
		s.Entities[name] = entity
	}
	maps.Copy(s.Entities, declared.Entities)
	for _, f := range facts {
		for _, uid := range neighbours(f.Entity) {
			mention(uid.Type)
		}
	}
	for _, name := range append([]string{userType, groupType, agentType, registry.ToolType}, source.ResourceTypes...) {
		mention(types.EntityType(name))
	}
	// A user can be in a group, and a group too, even while none is.
	for _, name := range []types.EntityType{userType, groupType} {
		if entity, ok := s.Entities[name]; ok && !slices.Contains(entity.ParentTypes, groupType) {
			entity.ParentTypes = append(entity.ParentTypes, groupType)
			s.Entities[name] = entity
		}
	}
	if source.TenantClaim != nil {
		addTenant(s, *source.TenantClaim, report)
	}
	addActions(s, source, actions, rules)
	return s
}

func addActions(s *schema.Schema, source Source, actions types.EntityMap, rules []*Rule) {
	// An absent action applies to nothing, so a rule that names one still validates.
	for _, r := range rules {
		for _, uid := range slices.Concat(r.actions(), r.mentions) {
			if uid.Type == actionType {
				s.Actions[uid] = schema.Action{Entity: types.Entity{UID: uid}}
			}
		}
	}
	for uid, entity := range actions {
		s.Actions[uid] = schema.Action{Entity: entity}
	}
	strings := schema.SetType{Element: schema.StringType{}}
	usage := schema.RecordType{}
	for _, name := range source.Counters {
		usage[types.String(name)] = schema.Attribute{Type: schema.LongType{}}
	}
	for name, tool := range source.Tools {
		s.Actions[action(name)] = schema.Action{Entity: actions[action(name)], AppliesTo: &schema.AppliesTo{
			Principals: []types.EntityType{userType},
			Resources:  []types.EntityType{tool.ResourceType()},
			Context: schema.RecordType{
				"input":  {Type: inputType(tool.Shape, nil)},
				"agent":  {Type: schema.EntityType(agentType)},
				"scopes": {Type: strings},
				"now":    {Type: schema.ExtensionType("datetime")},
				"local":  {Type: localType},
				"egress": {Type: schema.BoolType{}},
				"labels": {Type: strings},
				"usage":  {Type: usage},
			},
		}}
	}
}

// infer widens an entity's type so that it covers this entity too.
func infer(known map[types.EntityType]schema.Entity, entity types.Entity) error {
	inferred, seen := known[entity.UID.Type]
	var before schema.IsType
	if seen {
		before = inferred.Shape
	}
	shape, err := widen(before, entity.Attributes)
	if err != nil {
		return err
	}
	inferred.Name = entity.UID.Type
	inferred.Shape, _ = shape.(schema.RecordType)
	for tag := range entity.Tags.Values() {
		if inferred.Tags, err = widen(inferred.Tags, tag); err != nil {
			return fmt.Errorf("a tag %w", err)
		}
	}
	for parent := range entity.Parents.All() {
		if !slices.Contains(inferred.ParentTypes, parent.Type) {
			inferred.ParentTypes = append(inferred.ParentTypes, parent.Type)
		}
	}
	known[entity.UID.Type] = inferred
	return nil
}

// widen returns a type that covers t and value. A nil t covers nothing yet.
func widen(t schema.IsType, value types.Value) (_ schema.IsType, err error) {
	var own schema.IsType
	switch value := value.(type) {
	case types.Record:
		if record, ok := t.(schema.RecordType); ok || t == nil {
			return widenRecord(record, value)
		}
	case types.Set:
		if set, ok := t.(schema.SetType); ok || t == nil {
			for item := range value.All() {
				if set.Element, err = widen(set.Element, item); err != nil {
					return nil, err
				}
			}
			return set, nil
		}
	case types.String:
		own = schema.StringType{}
	case types.Long:
		own = schema.LongType{}
	case types.Boolean:
		own = schema.BoolType{}
	case types.EntityUID:
		own = schema.EntityType(value.Type)
	case types.Decimal:
		own = schema.ExtensionType("decimal")
	case types.Datetime:
		own = schema.ExtensionType("datetime")
	case types.Duration:
		own = schema.ExtensionType("duration")
	case types.IPAddr:
		own = schema.ExtensionType("ipaddr")
	}
	if own == nil || t != nil && t != own {
		return nil, fmt.Errorf("is %v, which is of another type than above", string(value.MarshalCedar()))
	}
	return own, nil
}

// widenRecord makes optional every attribute that some entity lacks.
func widenRecord(record schema.RecordType, value types.Record) (_ schema.IsType, err error) {
	first := record == nil
	if first {
		record = schema.RecordType{}
	}
	for name, attribute := range record {
		if _, ok := value.Get(name); !ok {
			attribute.Optional = true
			record[name] = attribute
		}
	}
	for name, item := range value.All() {
		attribute, known := record[name]
		attribute.Optional = attribute.Optional || !known && !first
		if attribute.Type, err = widen(attribute.Type, item); err != nil {
			return nil, fmt.Errorf("%q %w", string(name), err)
		}
		record[name] = attribute
	}
	return record, nil
}

// settle makes sets that were always empty into sets of strings.
func settle(t schema.IsType) schema.IsType {
	switch t := t.(type) {
	case schema.SetType:
		if t.Element == nil {
			return schema.SetType{Element: schema.StringType{}}
		}
		return schema.SetType{Element: settle(t.Element)}
	case schema.RecordType:
		for name, attribute := range t {
			attribute.Type = settle(attribute.Type)
			t[name] = attribute
		}
	}
	return t
}

// Attributes lists what an entity of a type may have.
func (s *Set) Attributes(entityType string) (names []string) {
	for name := range s.schema.Entities[types.EntityType(entityType)].Shape {
		names = append(names, string(name))
	}
	slices.Sort(names)
	return names
}

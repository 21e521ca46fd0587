package workspace

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/registry"
)

const (
	principalPrefix = "principal."
	resourcePrefix  = "resource."
)

// checkTemplates refuses a name that none of a rule's tools can fill. For a
// tool that lacks an argument which another has, it counts as absent.
func (w *Workspace) checkTemplates(p *Plugin, report *config.Report) {
	for _, rule := range p.rules {
		tools := slices.DeleteFunc(slices.Clone(p.tools), func(tool *Tool) bool { return rule.For(tool.Tool) == nil })
		for _, template := range rule.Templates() {
			for _, name := range template.Names {
				faults := make([]error, len(tools))
				for i, tool := range tools {
					faults[i] = w.checkName(tool, name)
				}
				if fault := cmp.Or(faults...); fault != nil && !slices.Contains(faults, nil) {
					report.Errorf(template.Place, "%v", fault)
				}
			}
		}
	}
}

func (w *Workspace) checkName(tool *Tool, name string) error {
	entityType := string(policy.User("").Type)
	attribute, isAttribute := strings.CutPrefix(name, principalPrefix)
	if ofResource, ok := strings.CutPrefix(name, resourcePrefix); ok {
		entityType, attribute, isAttribute = string(tool.ResourceType()), ofResource, true
	}
	if !isAttribute {
		_, err := tool.Argument(name)
		return err
	}
	if known := append(w.Policy.Attributes(entityType), "id"); !slices.Contains(known, attribute) {
		return fmt.Errorf("no %s in the facts has the attribute %q%s", entityType, attribute, config.Choices(attribute, known))
	}
	return nil
}

// A MissingFactError is an attribute that a grant needs and the facts lack.
// Going on without it could widen a request.
type MissingFactError struct {
	entity    types.EntityUID
	attribute string
}

func (e *MissingFactError) Error() string {
	return fmt.Sprintf("a grant needs the attribute %s of %v, as text, a number or an entity", e.attribute, e.entity)
}

// Decision defers the call.
func (e *MissingFactError) Decision() policy.Decision {
	return policy.FactsMissing(e.entity.String()+"."+e.attribute, e.Error())
}

// Grants returns the tool's authority for one call.
func (t *Tool) Grants(arguments *registry.Arguments, user string, resources []types.EntityUID, facts types.EntityGetter) (capabilities.Grants, error) {
	values := func(name string) (any, error) {
		if attribute, ok := strings.CutPrefix(name, principalPrefix); ok {
			return attributeOf(facts, policy.User(user), attribute)
		}
		if attribute, ok := strings.CutPrefix(name, resourcePrefix); ok {
			if len(resources) != 1 {
				return nil, fmt.Errorf("a grant needs {%s}, so a call can be about only one resource", name)
			}
			return attributeOf(facts, resources[0], attribute)
		}
		if _, err := t.Argument(name); err != nil {
			return nil, nil //nolint:nilerr // Another of the rule's tools declares it.
		}
		return arguments.Lookup(name), nil
	}
	var grants capabilities.Grants
	for _, rule := range t.rules {
		if err := rule.Grant(values, &grants); err != nil {
			return grants, err
		}
	}
	return grants, nil
}

func attributeOf(facts types.EntityGetter, uid types.EntityUID, name string) (any, error) {
	if name == "id" {
		return string(uid.ID), nil
	}
	entity, _ := facts.Get(uid)
	switch value, _ := entity.Attributes.Get(types.String(name)); value := value.(type) {
	case types.String:
		return string(value), nil
	case types.Long:
		return json.Number(value.String()), nil
	case types.Boolean:
		return bool(value), nil
	case types.EntityUID:
		return string(value.ID), nil
	}
	return nil, &MissingFactError{uid, name}
}

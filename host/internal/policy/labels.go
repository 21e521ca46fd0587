package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"

	"github.com/toolgate/toolgate/host/internal/config"
)

// LabelsOf gathers the labels attributes of resources and of all that they are in.
func (s *Set) LabelsOf(resources []types.EntityUID, facts types.EntityGetter) (labels []string, _ error) {
	facts = seen{s, facts}
	for _, resource := range resources {
		for _, uid := range lineage(facts, resource) {
			entity, _ := facts.Get(uid)
			own, err := labelsOf(entity)
			if err != nil {
				return nil, err
			}
			labels = append(labels, own...)
		}
	}
	return labels, nil
}

func labelsOf(entity types.Entity) (labels []string, _ error) {
	value, has := entity.Attributes.Get("labels")
	if !has {
		return nil, nil
	}
	set, isSet := value.(types.Set)
	if !isSet {
		set = types.NewSet(value)
	}
	const longest = 256
	for item := range set.All() {
		label, _ := item.(types.String)
		if label == "" || len(label) > longest || strings.ContainsFunc(string(label), unicode.IsControl) {
			return nil, fmt.Errorf(`the labels of %v must be a list of short texts, as in ["private"]`, entity.UID)
		}
		labels = append(labels, string(label))
	}
	return labels, nil
}

// sought returns the texts that a rule looks for in one of the context's sets.
func (r *Rule) sought(set string) (labels []string) {
	note := func(n ast.IsNode) bool {
		literal, _ := n.(ast.NodeValue)
		if text, ok := literal.Value.(types.String); ok {
			labels = append(labels, string(text))
		}
		return true
	}
	if r.reads.child(set) == nil {
		return nil
	}
	for _, condition := range r.tree().Conditions {
		ast.Inspect(ast.NewNode(condition.Body), func(n ast.IsNode) bool {
			var test ast.BinaryNode
			switch n := n.(type) {
			case ast.NodeTypeContains:
				test = n.BinaryNode
			case ast.NodeTypeContainsAll:
				test = n.BinaryNode
			case ast.NodeTypeContainsAny:
				test = n.BinaryNode
			default:
				return true
			}
			if path, _ := contextPath(test.Left); slices.Equal(path, []string{set}) {
				ast.Inspect(ast.NewNode(test.Right), note)
			}
			return true
		})
	}
	return labels
}

// Labels returns those that rules look for by name.
func (s *Set) Labels() *Vocabulary {
	var read []string
	for _, r := range s.rules {
		read = append(read, r.sought("labels")...)
	}
	return VocabularyOf(slices.Values(read))
}

// checkLabels refuses a label with no counterpart that is spelled nearly like one on the other side, since its rule would silently not hold.
// It returns those that tools and facts have.
func checkLabels(source Source, rules []*Rule, facts []*fact, report *config.Report) (labels []string) {
	given, read := map[string]func() config.Place{}, map[string]func() config.Place{}
	for _, tool := range source.Tools {
		for _, label := range tool.Labels {
			given[label] = func() config.Place { return tool.LabelsPlace }
		}
	}
	for _, f := range facts {
		labels, _ := labelsOf(f.Entity) // It may be no resource.
		for _, label := range labels {
			given[label] = f.place
		}
	}
	for _, r := range rules {
		for _, label := range r.sought("labels") {
			read[label] = func() config.Place { return r.findText(types.String(label)) }
		}
	}
	compare := func(these, those map[string]func() config.Place, fault string) {
		others := VocabularyOf(maps.Keys(those))
		others.shortest++ // This holds up a load, so it must be surer.
		for _, label := range slices.Sorted(maps.Keys(these)) {
			if those[label] != nil || report.Full() {
				continue
			}
			if advice := others.Mistyped(label); advice != "" {
				report.Errorf(these[label](), fault+"%s", label, advice)
			}
		}
	}
	compare(given, read, "no rule reads the label %q")
	compare(read, given, "nothing has the label %q")
	return slices.Collect(maps.Keys(given))
}

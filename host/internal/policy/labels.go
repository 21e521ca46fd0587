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
func LabelsOf(resources []types.EntityUID, facts types.EntityGetter) (labels []string, _ error) {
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

// labels returns those that a rule looks for by name.
func (r *Rule) labels() (labels []string) {
	note := func(n ast.IsNode) bool {
		literal, _ := n.(ast.NodeValue)
		if text, ok := literal.Value.(types.String); ok {
			labels = append(labels, string(text))
		}
		return true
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
			if path, _ := contextPath(test.Left); slices.Equal(path, []string{"labels"}) {
				ast.Inspect(ast.NewNode(test.Right), note)
			}
			return true
		})
	}
	return labels
}

// MistypedLabel suggests the label that rules read, if this one is a slip for it.
func (s *Set) MistypedLabel(label string) string {
	read := map[string]bool{}
	for _, r := range s.rules {
		if r.reads.child("labels") != nil {
			maps.Insert(read, allTrue(slices.Values(r.labels())))
		}
	}
	if read[label] {
		return ""
	}
	return mistyped(label, read)
}

// checkLabels refuses a label with no counterpart that is spelled nearly like one on the other side, since its rule would silently not hold.
func checkLabels(source Source, rules []*Rule, facts []*fact, report *config.Report) {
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
		for _, label := range r.labels() {
			read[label] = func() config.Place { return r.findText(types.String(label)) }
		}
	}
	compare := func(these, those map[string]func() config.Place, fault string) {
		for _, label := range slices.Sorted(maps.Keys(these)) {
			if those[label] != nil || report.Full() {
				continue
			}
			if near := config.Nearest(label, maps.Keys(those)); slip(strings.ToLower(label), strings.ToLower(near)) {
				report.Errorf(these[label](), fault+"; did you mean %q?", label, near)
			}
		}
	}
	compare(given, read, "no rule reads the label %q")
	compare(read, given, "nothing has the label %q")
}

// slip reports whether two names are one, mistyped. Short ones, such as pii and phi, and
// a series, such as level-a and level-b, differ by a letter on purpose.
func slip(a, b string) bool {
	if len(a) < 6 || len(b) < 6 {
		return a == b
	}
	stem := func(s string) string { return strings.TrimRightFunc(s[:len(s)-1], unicode.IsDigit) }
	return a == b || stem(a) != stem(b) && config.Distance(a, b) == 1
}

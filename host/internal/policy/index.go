package policy

import (
	"iter"
	"maps"
	"slices"

	"github.com/cedar-policy/cedar-go"
	public "github.com/cedar-policy/cedar-go/ast"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"

	"github.com/toolgate/toolgate/host/internal/registry"
)

// A bucket holds the rules that share an action scope. Cedar itself would
// evaluate every rule for every call.
type bucket struct {
	all   []*Rule
	tools []*governed
	// anywhere and anchored divide them by resource scope.
	anywhere []*Rule
	anchored map[types.EntityUID][]*Rule

	reads    reads
	mentions []types.EntityUID
	// heeds is for any tool, and heedsEgress for one with egress.
	heeds, heedsEgress Heeds
}

func (b *bucket) add(r *Rule) {
	b.all, r.buckets = append(b.all, r), append(r.buckets, b)
	if anchor, ok := r.anchor(); ok {
		b.anchored[anchor] = append(b.anchored[anchor], r)
	} else {
		b.anywhere = append(b.anywhere, r)
	}
	b.reads.merge(r.reads)
	if b.heedsEgress.note(r.reads); !r.needsEgress() {
		b.heeds.note(r.reads)
	}
	b.mentions = append(b.mentions, r.mentions...)
}

// governed is a tool with the rules that can apply to it.
type governed struct {
	*registry.Tool
	action  types.EntityUID
	buckets []*bucket
	reads   reads
	heeds   Heeds
}

func index(rules []*Rule, tools map[string]*registry.Tool, actions types.EntityMap) map[string]*governed {
	everyAction := types.EntityUID{}
	buckets := map[types.EntityUID]*bucket{}
	// Many tools have rules that are alike, and one copy stays in the processor's cache.
	rests := map[string]*cedar.Policy{}
	for _, r := range rules {
		rest := *r.tree()
		rest.Action, rest.Annotations = ast.ScopeTypeAll{}, nil
		text := string((*public.Policy)(&rest).MarshalCedar())
		if rests[text] == nil {
			rests[text] = cedar.NewPolicyFromAST((*public.Policy)(&rest))
		}
		r.rest = rests[text]
		scope := r.actions()
		if scope == nil {
			scope = []types.EntityUID{everyAction}
		}
		for _, uid := range scope {
			if buckets[uid] == nil {
				buckets[uid] = &bucket{anchored: map[types.EntityUID][]*Rule{}}
			}
			buckets[uid].add(r)
		}
	}
	indexed := map[string]*governed{}
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		tool := tools[name]
		g := &governed{Tool: tool, action: action(name)}
		for _, uid := range append(lineage(actions, g.action), everyAction) {
			if b := buckets[uid]; b != nil {
				g.buckets, b.tools = append(g.buckets, b), append(b.tools, g)
				g.reads.merge(&b.reads)
				heeds := map[bool]Heeds{false: b.heeds, true: b.heedsEgress}[tool.Egress]
				g.heeds = Heeds{g.heeds.Labels || heeds.Labels, g.heeds.Usage || heeds.Usage}
			}
		}
		indexed[name] = g
	}
	return indexed
}

// tools yields those that a rule's scope covers, some perhaps twice.
func (r *Rule) tools(yield func(*governed) bool) {
	for _, b := range r.buckets {
		if slices.ContainsFunc(b.tools, func(g *governed) bool { return !yield(g) }) {
			return
		}
	}
}

func (r *Rule) applies() bool { return some(r.tools, func(*governed) bool { return true }) }

func some[T any](all iter.Seq[T], holds func(T) bool) bool {
	for one := range all {
		if holds(one) {
			return true
		}
	}
	return false
}

// rules returns all whose scope covers the tool, in order.
func (g *governed) rules() (all []*Rule) {
	for _, b := range g.buckets {
		all = append(all, b.all...)
	}
	slices.SortFunc(all, func(a, b *Rule) int { return a.order - b.order })
	return slices.Compact(all)
}

// candidates yields the rules whose scope can match a resource, some perhaps twice.
func (g *governed) candidates(facts types.EntityGetter, resource types.EntityUID) iter.Seq[*Rule] {
	return func(yield func(*Rule) bool) {
		var ancestry []types.EntityUID
		for _, b := range g.buckets {
			lists := [][]*Rule{b.anywhere}
			if len(b.anchored) > 0 && ancestry == nil {
				ancestry = lineage(facts, resource)
			}
			for _, uid := range ancestry {
				lists = append(lists, b.anchored[uid])
			}
			for _, list := range lists {
				if slices.ContainsFunc(list, func(r *Rule) bool { return !yield(r) }) {
					return
				}
			}
		}
	}
}

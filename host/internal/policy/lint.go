package policy

import (
	"maps"
	"slices"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
)

// Surroundings are what the settings know, and a Set does not.
type Surroundings struct {
	// Live are the entity types of which the files do not have all.
	Live []string
	// Groups and Agents are names that an identity provider gives. AnyGroup says that it may give others.
	Groups, Agents []string
	AnyGroup       bool
	// Needs reports whether a tool's call is refused without an argument that its schema lets be absent.
	Needs func(tool, argument string) bool
}

// A linter finds what is valid Cedar, and yet is unlikely to be what its writer meant.
type linter struct {
	*Set
	Surroundings
	report *config.Report
	// members has the groups that some user is in, or is nil if the files do not say.
	members             map[types.EntityUID]bool
	namedAgents, scopes *Vocabulary
	// These are worked out when first needed.
	known   map[types.EntityType]*Vocabulary
	values  map[attribute]*Vocabulary
	absence map[[2]string]absence
}

// exempt is the annotation of a rule that is as it is meant to be.
const exempt = "nocheck"

var annotationNames = append([]string{"id", "reason", "doc", exempt}, restrictions...)

// Lint adds warnings and notes to a report.
func (s *Set) Lint(around Surroundings, report *config.Report) {
	l := &linter{
		Set: s, Surroundings: around, report: report, namedAgents: VocabularyOf(slices.Values(s.Names(agentType))),
		known: map[types.EntityType]*Vocabulary{}, values: map[attribute]*Vocabulary{}, absence: map[[2]string]absence{},
	}
	var scopes []string
	for _, g := range s.tools {
		scopes = append(scopes, g.Scope)
	}
	l.members, l.scopes = l.groupsWithMembers(), VocabularyOf(slices.Values(scopes))
	for _, file := range s.ruleless {
		report.Warnf(config.Place{File: file}, "this file has no rule; put back what it had, or delete it")
	}
	for _, r := range s.rules {
		if _, skip := r.policy.Annotations()[exempt]; skip {
			continue
		}
		if l.checkAnnotations(r); r.actions() != nil && len(r.actions()) == 0 {
			report.Warnf(r.findWord("action"), "%s can never match: its list of actions is empty", r.name())
		}
		if !r.applies() {
			continue
		}
		// A wrong name is the likely cause of the rest.
		before := len(report.Warnings)
		l.checkEntities(r)
		l.checkNames(r)
		if len(report.Warnings) == before {
			l.checkPossible(r)
			l.checkAbsence(r)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.tools)) {
		l.noteTool(s.tools[name])
	}
}

func (l *linter) checkAnnotations(r *Rule) {
	for _, annotation := range r.tree().Annotations {
		// Loading has spoken of those that look like an outcome.
		if key := string(annotation.Key); !slices.Contains(annotationNames, key) && restrictionLike(key) == "" {
			l.report.Warnf(r.findAnnotation(key), "@%s means nothing to Toolgate%s", key, config.Choices(key, annotationNames))
		}
	}
}

// groupsWithMembers returns nil if the files do not say who is in which.
func (l *linter) groupsWithMembers() map[types.EntityUID]bool {
	if l.AnyGroup || slices.Contains(l.Live, userType) || slices.Contains(l.Live, groupType) {
		return nil
	}
	found, direct := map[types.EntityUID]bool{}, map[types.EntityUID]bool{}
	for _, name := range l.Groups {
		direct[Group(name)] = true
	}
	for uid, entity := range l.Facts {
		for parent := range entity.Parents.All() {
			direct[parent] = direct[parent] || uid.Type == userType
		}
	}
	for parent, hasUser := range direct {
		for _, uid := range lineage(l.Facts, parent) {
			found[uid] = found[uid] || hasUser
		}
	}
	return found
}

func (l *linter) needsAnEmptyGroup(t term) bool {
	in, isIn := t.node.(ast.NodeTypeIn)
	if !isIn || t.negated || l.members == nil || textOf(in.Left) != "principal" {
		return false
	}
	value, fixed := constant(in.Right)
	return fixed && !some(referenced(value), func(group types.EntityUID) bool { return group.Type == userType || l.members[group] })
}

func (l *linter) noteTool(g *governed) {
	anyone := l.Foresee(api.Caller{}, g.Name, l.Facts)
	if anyone.Best == api.Deny || !slices.ContainsFunc(anyone.Rules, func(r *Rule) bool {
		return r.Outcome == api.Allow && !slices.ContainsFunc(slices.Concat(r.scope(), r.conditions()), l.needsAnEmptyGroup)
	}) {
		l.report.Notef(g.Place(), "nobody may call %s", g.Name)
		return
	}
	if g.Effect != api.Destructive {
		return
	}
	if stranger := l.Foresee(api.Caller{User: Stranger}, g.Name, l.Facts); stranger.Best != api.Deny {
		permit := stranger.Rules[slices.IndexFunc(stranger.Rules, func(r *Rule) bool { return r.Outcome == api.Allow })]
		l.report.Notef(permit.place, "%s opens %s, which is destructive, to everybody, even a user who is not in the facts; at best the outcome is %s", permit.name(), g.Name, stranger.Best)
	}
}

// Stranger is the id of no user, since none has a control character.
const Stranger = "\x00"

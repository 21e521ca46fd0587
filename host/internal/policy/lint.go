package policy

import (
	"maps"
	"slices"

	"github.com/cedar-policy/cedar-go/types"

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
	// known and values are worked out when first needed.
	known  map[types.EntityType]map[string]bool
	values map[attribute]map[string]bool
}

// exempt is the annotation of a rule that is as it is meant to be.
const exempt = "nocheck"

var annotationNames = append([]string{"id", "reason", "doc", exempt}, restrictions...)

// Lint adds warnings and notes to a report.
func (s *Set) Lint(around Surroundings, report *config.Report) {
	l := &linter{s, around, report, map[types.EntityType]map[string]bool{}, map[attribute]map[string]bool{}}
	for _, r := range s.rules {
		if _, skip := r.policy.Annotations()[exempt]; skip {
			continue
		}
		if l.checkAnnotations(r); !r.applies() {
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
	members := l.groupsWithMembers()
	for _, name := range slices.Sorted(maps.Keys(s.tools)) {
		l.noteTool(s.tools[name], members)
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

func (l *linter) noteTool(g *governed, members map[types.EntityUID]bool) {
	anyone := l.Foresee(api.Caller{}, g.Name, l.Facts)
	if anyone.Best == api.Deny || !slices.ContainsFunc(anyone.Rules, func(r *Rule) bool {
		group, isGroup := r.group()
		return r.Outcome == api.Allow && (!isGroup || members == nil || members[group])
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

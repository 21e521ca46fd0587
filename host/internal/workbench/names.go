package workbench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// stranger starts the id of a user who is meant to be unknown.
const stranger = "stranger"

// known is the names that a workspace has. A slip in a suite's would be denied, and so pass unseen.
type known struct {
	*workspace.Workspace
	users, agents, groups, labels *policy.Vocabulary
	scopes, reasons               []string
	allScopes                     bool
}

func namesIn(w *workspace.Workspace) *known {
	of := func(entityType string) *policy.Vocabulary {
		return policy.VocabularyOf(slices.Values(w.Policy.Names(entityType)))
	}
	scopes, all := w.Policy.Scopes()
	return &known{w, of("User"), of("Agent"), of("Group"), w.Policy.Labels(), scopes, w.Policy.Reasons(), all}
}

func (s *suite) checkCallers(w *known, report *config.Report) {
	for kind, names := range map[string][]string{"user": s.Users, "agent": s.Agents} {
		seen := map[string]bool{}
		for i, name := range names {
			at := s.Place.At(kind + "s").Item(i)
			switch err := identity.CheckName(kind, name); {
			case err != nil:
				report.Errorf(at, "%v", err)
			case seen[name]:
				report.Errorf(at, "%q is given twice; remove one", name)
			case kind == "agent" && !w.agents.Has(name) && w.agents.Mistyped(name) != "":
				report.Errorf(at, "no rule or fact has the agent %q%s", name, w.agents.Mistyped(name))
			case kind == "user" && !strings.HasPrefix(name, stranger) && !w.users.Has(name) && !slices.ContainsFunc(s.calls, func(c suiteCall) bool {
				_, given := c.facts.Get(policy.User(name))
				return given
			}):
				report.Errorf(at, "%q is not in the facts%s", name, cmp.Or(w.users.Mistyped(name), "; correct it, give it under facts, or start it with "+stranger+"; a list is in [brackets]"))
			}
			seen[name] = true
		}
	}
}

// CheckLabel refuses a slip for one that a rule reads.
func CheckLabel(read *policy.Vocabulary, name string) error {
	if advice := read.Mistyped(name); advice != "" && !read.Has(name) {
		return fmt.Errorf("no rule reads the label %q%s", name, advice)
	}
	return nil
}

func (w *known) checkFixture(f config.Fixture, at config.Place, report *config.Report) {
	for i, name := range f.Labels {
		if err := CheckLabel(w.labels, name); err != nil {
			report.Errorf(at.At("labels").Item(i), "%v", err)
		}
	}
	for i, scope := range f.Scopes {
		if w.allScopes && !slices.Contains(w.scopes, scope) {
			report.Errorf(at.At("scopes").Item(i), "no tool or rule asks for the scope %q%s", scope, config.Choices(scope, w.scopes))
		}
	}
}

func (w *known) checkGroups(own types.EntityMap, all types.EntityGetter, at config.Place, report *config.Report) {
	for _, entity := range own {
		for parent := range entity.Parents.All() {
			name := string(parent.ID)
			if _, given := all.Get(parent); parent == policy.Group(name) && !given && !w.groups.Has(name) {
				report.Errorf(at, "no rule or fact has %v%s", parent, cmp.Or(config.Suggest(name, slices.Values(w.Policy.Names("Group"))), "; correct it, or give it here too"))
			}
		}
	}
}

func (w *known) checkReasons(e *config.Expectation, report *config.Report) {
	for i, id := range e.Reasons {
		if _, exists := slices.BinarySearch(w.reasons, id); !exists {
			report.Errorf(e.Place.At("reasons").Item(i), "no rule has the id %q%s", id, config.Suggest(id, slices.Values(w.reasons)))
		}
	}
}

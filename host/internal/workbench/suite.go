package workbench

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/usage"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// defaultNow is a Monday's noon. With the real clock, a suite could pass today and fail tonight.
var defaultNow = time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)

const maxCases = 100_000

// A suite is a file that has been found sound.
type suite struct {
	config.Suite
	file string
	// calls are in the file's order, and lack only a user and an agent.
	calls    []suiteCall
	expected map[cell]*config.Expectation
}

type suiteCall struct {
	Call
	name  string
	place config.Place
	facts types.EntityGetter
}

// A cell is one case of the matrix.
type cell struct{ user, agent, call string }

// readSuite returns nil if it has added an error to the report.
func readSuite(dir, file string, w *known, report *config.Report) *suite {
	s, own := &suite{file: file, expected: map[cell]*config.Expectation{}}, &config.Report{}
	defer func() {
		for _, err := range own.Errors() {
			report.Add(err)
		}
	}()
	if own.Add(config.ReadYAML(dir, file, &s.Suite, own)); own.Err() != nil {
		return nil
	}
	if s.Agents == nil {
		s.Agents = []string{api.DefaultAgent}
	}
	if cases := len(s.Users) * len(s.Agents) * len(s.Calls); cases == 0 || cases > maxCases {
		own.Errorf(s.Place, "its users, agents and calls make %d cases; a suite has from 1 to %d", cases, maxCases)
		return nil
	}
	base := suiteCall{Now: defaultNow, facts: w.Policy.Facts}.with(s.Fixture, s.Place, w, own)
	for name, call := range s.Calls {
		c := base.with(call.Fixture, call.Place, w, own)
		c.name, c.place, c.Tool, c.Input = name, call.Place, call.Tool, call.Input.Value
		if _, err := (Bench{Workspace: w.Workspace}).tool(call.Tool); err != nil {
			own.Errorf(call.Place.At("tool"), "%v", err)
		}
		s.calls = append(s.calls, c)
	}
	slices.SortFunc(s.calls, func(a, b suiteCall) int { return cmp.Or(a.place.Line-b.place.Line, a.place.Column-b.place.Column) })
	s.checkCallers(w, own)
	for i := range s.Expect {
		s.addExpectation(&s.Expect[i], own)
		w.checkReasons(&s.Expect[i], own)
	}
	if own.Err() != nil {
		return nil
	}
	return s
}

// with lays a fixture over a call.
func (c suiteCall) with(f config.Fixture, at config.Place, w *known, report *config.Report) suiteCall {
	w.checkFixture(f, at, report)
	if f.Scopes != nil {
		c.Caller.Scopes = f.Scopes
	}
	if f.Now != nil {
		c.Now = time.Time(*f.Now)
	}
	if f.Labels != nil {
		c.Labels = f.Labels
	}
	c.Spent = maps.Collect(maps.All(c.Spent))
	for name, amount := range f.Usage {
		if err := SetUsage(c.Spent, w.Workspace, name, amount); err != nil {
			report.Errorf(at.At("usage", name), "%v", err)
		}
	}
	own := types.EntityMap{}
	for _, written := range f.Facts {
		entity, err := w.Policy.ParseFact(written.Value)
		if _, twice := own[entity.UID]; err != nil {
			report.Errorf(written.Place, "%v", err)
		} else if twice {
			report.Errorf(written.Place, "%v is given twice; merge the two", entity.UID)
		}
		own[entity.UID] = entity
	}
	if len(own) > 0 {
		c.facts = policy.Layered(own, c.facts)
	}
	w.checkGroups(own, c.facts, at.At("facts"), report)
	return c
}

// SetUsage has one of a workspace's counters stand at an amount.
func SetUsage(spent usage.Spent, w *workspace.Workspace, counter, amount string) error {
	if _, declared := w.Settings.Usage[counter]; !declared {
		return fmt.Errorf("%s has no counter %q under usage%s", config.SettingsFile, counter, config.Choices(counter, slices.Sorted(maps.Keys(w.Settings.Usage))))
	}
	return spent.Set(counter, amount)
}

func (s *suite) addExpectation(e *config.Expectation, report *config.Report) {
	choose := func(key string, chosen, all []string) []string {
		if chosen == nil {
			return all
		} else if len(chosen) == 0 {
			report.Errorf(e.Place.At(key), "%s is empty; name some, or remove it to mean all", key)
		}
		for i, name := range chosen {
			if !slices.Contains(all, name) {
				report.Errorf(e.Place.At(key).Item(i), "%q is not among this suite's %s%s", name, key, config.Suggest(name, slices.Values(all)))
				return nil
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(chosen)))
	}
	users, agents := choose("users", e.Users, s.Users), choose("agents", e.Agents, s.Agents)
	for _, call := range choose("calls", e.Calls, slices.Sorted(maps.Keys(s.Calls))) {
		for _, user := range users {
			for _, agent := range agents {
				one := cell{user, agent, call}
				if other := s.expected[one]; other != nil {
					report.Errorf(e.Place, "line %d has an outcome for %v too; narrow one of the two", other.Place.Line, one)
					return
				}
				s.expected[one] = e
			}
		}
	}
}

func (c cell) String() string {
	return strings.TrimSuffix(c.call+" by "+c.user+" through "+c.agent, " through "+api.DefaultAgent)
}

package workbench

import (
	"cmp"
	"errors"
	"maps"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/state"
	"github.com/toolgate/toolgate/host/internal/label"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/usage"
)

// Recall gives a call the labels and usage that the store has for its caller now.
func (b Bench) Recall(from store.Reader, c *Call) error {
	caller := c.Caller
	caller.Agent = cmp.Or(caller.Agent, api.DefaultAgent)
	held, heldErr := label.Of(caller, b.Settings.Labels).Labels(from)
	var kept []string
	var keptErr, err error
	if tool := b.Tools[c.Tool]; tool != nil && tool.Stateful {
		kept, keptErr = state.LabelsOf(from, tool.Plugin, caller.User)
	}
	c.Labels = label.Union(held, kept)
	c.Spent, err = usage.Read(from, caller.User)
	return errors.Join(heldErr, keptErr, err)
}

// A past is the labels and usage that a ledger's calls would have left under other settings. The
// ledger has only what the rules of the time read, so a new budget or label rule would find nothing there.
type past struct {
	settings *config.Settings
	tally    usage.Tally
	// labels has when each expires, by user and agent.
	labels map[string]map[label.Held]time.Time
	// undone are the calls that may yet run, by correlation id.
	undone recent[deed]
}

type deed struct {
	holder  label.Holder
	gives   []string
	charges []usage.Charge
}

func newPast(settings *config.Settings) *past {
	return &past{settings: settings, tally: usage.Tally{}, labels: map[string]map[label.Held]time.Time{}}
}

// reach is how far back a call can matter to a later one.
func (p *past) reach() time.Duration {
	longest := label.Keep(p.settings.Labels)
	for _, counter := range p.settings.Usage {
		longest = max(longest, time.Duration(counter.Window))
	}
	return longest + longest/30 + longestWait
}

func (p *past) recall(c *Call) {
	holder := label.Of(c.Caller, p.settings.Labels)
	for held, expires := range p.labels[holder.User] {
		if expires.After(c.Now) && (holder.Agent == "" || holder == held.Holder) {
			c.Labels = append(c.Labels, held.Label)
		}
	}
	c.Spent = p.tally.Read(c.Caller.User, c.Now)
}

// expect notes what a call will add, if it turns out to have run.
func (p *past) expect(decision *ledger.Record, c Call, v Verdict) {
	if !decision.DryRun && decision.Status == "" && (v.gives != nil || v.charges != nil) {
		p.undone.put(decision.CorrelationID, deed{label.Holder{User: c.Caller.User, Agent: c.Caller.Agent}, v.gives, v.charges}, c.Now, time.Hour)
	}
}

// follow takes the records of executions and of the operator's doings.
func (p *past) follow(r *ledger.Record) {
	if r.Action == label.ClearAction {
		maps.DeleteFunc(p.labels[r.User], func(held label.Held, _ time.Time) bool { return r.Agent == "" || r.Agent == held.Agent })
	}
	d, expected := p.undone.get(r.CorrelationID)
	if !expected || r.Stage != ledger.Execution {
		return
	}
	if delete(p.undone.kept, r.CorrelationID); r.Status == api.Blocked {
		return
	}
	// The host gives the amount of a failed call back, unless something left the sandbox.
	if left := r.Status == api.Success || len(r.Answers) > len(r.Undone) || r.Code == api.ToolOutcomeUnknown; left && r.ReplayOf == "" {
		p.tally.Add(d.holder.User, d.charges, r.Time)
	}
	for _, name := range d.gives {
		if p.labels[d.holder.User] == nil {
			p.labels[d.holder.User] = map[label.Held]time.Time{}
		}
		p.labels[d.holder.User][label.Held{Holder: d.holder, Label: name}] = r.Time.Add(label.Keep(p.settings.Labels))
	}
}

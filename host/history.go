package host

import (
	"errors"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/host/internal/effect/state"
	"github.com/toolgate/toolgate/host/internal/label"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/usage"
)

// recall reads what earlier calls have left, for the decision.
func (c *call) recall() (err error) {
	c.gives = label.Union(c.gives, c.tool.Labels)
	if c.history, err = c.readHistory(c.Store, c.charges); err != nil || c.write == nil || c.charges == nil {
		return err
	}
	// A repeat must not count twice. In this order, one that was counted above is found.
	err = c.write.Check(c.Store)
	if earlier, found := errors.AsType[*once.Earlier](err); found && earlier.Call == c.write.Call {
		c.history, err = c.readHistory(c.Store, nil)
	}
	return err
}

func (c *call) readHistory(r store.Reader, charges []usage.Charge) (h policy.History, err error) {
	heeds := c.Workspace.Policy.Heeds(c.tool.Name)
	var held, kept []string
	if heeds.Labels || c.tool.Stateful {
		held, err = label.Of(c.caller, c.Workspace.Settings.Labels).Labels(r)
	}
	if heeds.Labels && c.tool.Stateful && err == nil {
		kept, err = state.LabelsOf(r, c.tool.Plugin, c.caller.User)
	}
	if heeds.Usage && err == nil {
		var spent usage.Spent
		spent, err = usage.Read(r, c.caller.User)
		h.Usage = spent.With(charges)
	}
	c.carries = label.Union(c.carries, c.gives, held)
	h.Labels = label.Union(c.carries, kept)
	return h, err
}

// dependsOnOthers reports whether other calls can change this one's decision, or this one theirs.
func (c *call) dependsOnOthers() bool {
	return c.charges != nil || c.Workspace.Policy.Heeds(c.tool.Name) != policy.Heeds{}
}

// reserve holds the decision to the history as it is in the transaction that spends the capability, and adds this call to that.
func (c *call) reserve(tx *store.Tx) error {
	history, err := c.readHistory(tx, c.charges)
	if err != nil {
		return err
	} else if !c.stands(history) {
		return errOvertaken
	}
	c.reserved = usage.Reserve(tx, c.caller.User, c.charges)
	c.giveLabels(tx)
	return nil
}

// stands reports whether another history leads to the same decision.
func (c *call) stands(history policy.History) bool {
	if slices.Equal(history.Labels, c.history.Labels) && maps.Equal(history.Usage, c.history.Usage) {
		return true
	}
	c.history = history
	decision, err := c.evaluate(history)
	return err == nil && decision.Outcome == c.decision.Outcome && slices.Equal(decision.Rules, c.decision.Rules)
}

var errOvertaken = errors.New("other calls have changed what policy says of this one")

// untilSettled decides a call anew when it is overtaken. Nothing has been spent by then, and nothing has left the sandbox.
func (c *call) untilSettled(path func() error) (err error) {
	const attempts = 8
	for range attempts {
		if err = path(); !errors.Is(err, errOvertaken) {
			return err
		}
		c.attempt, c.stage = attempt{}, ledger.Decision
	}
	return c.adopt(policy.Unsettled())
}

func (c *call) giveLabels(tx *store.Tx) {
	label.Holder{User: c.caller.User, Agent: c.caller.Agent}.Give(tx, c.tool.Name, c.gives, label.Keep(c.Workspace.Settings.Labels))
}

// queueLabels has the next commit give them, with any that the guest has learnt since the call began.
func (c *call) queueLabels() {
	if len(c.gives) > 0 {
		c.journal.With(func(tx *store.Tx) error { c.giveLabels(tx); return nil })
	}
}

var errRelabelled = errors.New("the plugin's state was given labels during this call, which policy has to see first")

// learn takes on the labels of a value that the guest is about to read. A parallel call may have set it since the decision.
func (c *call) learn(labels []string) error {
	if !c.stands(policy.History{Labels: label.Union(c.history.Labels, labels), Usage: c.history.Usage}) {
		return errRelabelled
	}
	c.gives, c.carries = label.Union(c.gives, labels), label.Union(c.carries, labels)
	return nil
}

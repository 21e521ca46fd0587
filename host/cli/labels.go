package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/label"
	"github.com/toolgate/toolgate/host/internal/node"
)

func (a *app) labelsVerb() *cobra.Command {
	var holder label.Holder
	var onState bool
	show := verb("list [--user U] [--agent A]", "Show which kinds of data each agent has been given", 0, 0, func(context.Context, []string) error {
		return a.withState(func(s *node.State) error {
			all, err := holder.List(s.Store)
			if err != nil {
				return err
			}
			return list(a, all, "USER AGENT LABEL FROM UNTIL", func(h label.Held) []string { return []string{h.User, h.Agent, h.Label, h.Tool, moment(h.Expires)} })
		})
	})
	remove := verb("clear [--user U] [--agent A] [--state]", "Clear labels, as the person whose token is in "+tokenVariable, 0, 0,
		func(context.Context, []string) error { return a.clearLabels(holder, onState) })
	remove.Flags().BoolVar(&onState, "state", false, "also those on what plugins keep for the user")
	c := group("labels", "See and clear what agents are known to have read", show, remove)
	c.PersistentFlags().StringVar(&holder.User, "user", "", "the user; by default list shows all, and clear takes the token's")
	c.PersistentFlags().StringVar(&holder.Agent, "agent", "", "only this agent")
	return c
}

func (a *app) clearLabels(holder label.Holder, onState bool) error {
	token, err := a.ownToken("clearing labels")
	if err != nil {
		return err
	}
	return a.withState(func(s *node.State) error {
		var cleared []string
		person, err := s.Person(token)
		if err == nil {
			holder.User = cmp.Or(holder.User, person.User)
			cleared, err = s.ClearLabels(person, holder, onState)
		}
		if errors.Is(err, node.ErrNotAPerson) || errors.Is(err, identity.ErrInvalid) {
			a.exit = exitBlocked
		}
		if err != nil {
			return err
		}
		return a.done(map[string]any{"user": holder.User, "cleared": cleared}, "Cleared for %s: %s.", holder.User, cmp.Or(strings.Join(cleared, ", "), "nothing"))
	})
}

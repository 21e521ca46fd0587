package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/registry"
)

func (a *app) inboxVerb() *cobra.Command {
	return verb("inbox", `Show what was sent under grants that have "inbox: true"`, 0, 0, func(context.Context, []string) error {
		return a.withState(func(s *node.State) error {
			empty := true
			err := s.Inbox.List(func(d egress.Delivery) error {
				empty = false
				return a.printDelivery(d)
			})
			if empty && err == nil && !a.json {
				tell("The inbox is empty.")
			}
			return err
		})
	})
}

func (a *app) printDelivery(d egress.Delivery) error {
	if a.json {
		return a.emit(d)
	}
	a.say("%s  %s %s", moment(d.Time), d.Method, d.URL)
	body, _ := registry.Parse(d.Body)
	fields, ok := body.(map[string]any)
	if !ok {
		a.say("  %s", d.Body)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		text, ok := registry.Text(fields[name])
		if !ok {
			text = string(registry.Canonical(fields[name]))
		}
		a.say("  %-8s %s", name+":", text)
	}
	return nil
}
